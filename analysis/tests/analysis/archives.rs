//! Containers and compressed streams.

use samebits_analysis::{Content as FileContent, File};
use samebits_model::difference::Cause::*;
use samebits_model::difference::impact_summary;

use crate::support::*;

const TREE: &str = "mkdir d; seq 300 >d/one; seq 9 >d/two; echo x >d/$(printf 'long%.0s' {1..30})
    stamp() { touch -d @$1 d d/*; }; stamp 1600000000; list() { find d -type f | sort \"$@\"; }\n";

const PACKERS: &[&str] = &[
    "tar --format=gnu -cf out -T -",
    "tar --format=pax --pax-option=delete=atime,delete=ctime -cf out -T -",
    "tar -cf - -T - | gzip -n >out",
    "tar -cf - -T - | xz >out",
    "tar -cf - -T - | zstd >out",
    "tar -cf - -T - | bzip2 >out",
    "zip -qX out.zip -@; mv out.zip out",
    "zip -qX -fz out.zip -@; mv out.zip out",
    "zip -qX - -@ | cat >out",
    "cpio -o -H newc --reproducible >out",
    "xargs ar rcU out",
    "xargs llvm-ar --format=bsd rcU out",
];

#[test]
fn every_packer_shows_times_modes_order_and_content() {
    for packer in PACKERS {
        println!("{packer}");
        let times = built(&format!("{TREE} stamp $V; list | {packer}"), "1700000000", "1800000000");
        let root = expect(&times, &[Timestamp], "out › mtime");
        assert_eq!((root.count, times.roots().count()), (3, 1));
        assert!(root.a.shown().starts_with("2023-11-14 22:13:20"), "{}", root.a.shown());
        assert!(impact_summary(&times.differences).starts_with("Only metadata"));

        expect(&built(&format!("{TREE} chmod $V d/two; list | {packer}"), "644", "600"), &[Permissions], "two › mode");
        expect(&built(&format!("{TREE} list $V | {packer}"), "", "-r"), &[Ordering], "out › order");
        let edited = format!("{TREE} echo built on $V >>d/one; stamp 1600000000; list | {packer}");
        expect(&built(&edited, "alder", "birch-22"), &[Hostname], "one");
    }
}

#[test]
fn a_tar_may_end_with_no_padding() {
    let comparison =
        built("printf abc >f; tar --mtime=@$V -cf whole f; head -c 515 whole >out", "1700000000", "1800000000");
    expect(&comparison, &[Timestamp], "mtime");
}

#[test]
fn a_tar_records_its_owner() {
    let comparison = built(&format!("{TREE} list | tar --owner=$V -cf out -T -"), "ann:1000", "bob:1001");
    assert_eq!((values(expect(&comparison, &[Ownership], "uid")), comparison.roots().count()), (("1000", "1001"), 1));
    expect_derived(&comparison, Ownership, "user");
    expect_derived(&comparison, Checksum, "header checksum");
}

#[test]
fn zip_extra_fields_are_read() {
    let comparison = built(
        &format!("{TREE} touch -a -d @$V d/two; zip -q out.zip d/two; mv out.zip out"),
        "1700000000",
        "1800000000",
    );
    expect(&comparison, &[Timestamp], "two › atime");
}

#[test]
fn compression_alone_is_its_own_cause() {
    for (script, a, b) in [
        ("seq 9000 | gzip -n $V >out", "-1", "-9"),
        ("seq 9000 | xz $V >out", "-T1", "-T2"),
        ("seq 9000 | $V >out", "zstd", "bzip2"),
        ("seq 9000 >f; touch -d @1600000000 f; zip -qX $V out.zip f; mv out.zip out", "-0", "-9"),
    ] {
        expect(&built(script, a, b), &[Compression], "compression");
    }
}

#[test]
fn gzip_stores_the_time_of_its_input() {
    expect(&built("seq 9 >f; touch -d @$V f; gzip -c f >out", "1700000000", "1800000000"), &[Timestamp], "mtime");
}

#[test]
fn a_renamed_member_is_paired_and_an_added_one_is_not() {
    let script = "seq 99 >$V; tar --mtime=@0 -cf out $V";
    expect(&built(script, "unit-aB3xQz.o", "unit-Zk9pLm.o"), &[TempName], "unit-aB3xQz.o › name");
    let added = built("seq 9 >a; seq 5 >b; tar --mtime=@0 -cf out $V", "a", "a b");
    assert_eq!(values(expect(&added, &[Content], "out › b")), ("(absent)", "10 bytes"));
}

#[test]
fn a_deb_shows_time_and_owner_through_its_layers() {
    let script = "mkdir -p r/DEBIAN r/usr; echo x >r/usr/f
        printf 'Package: p\\nVersion: 1\\nArchitecture: all\\nMaintainer: m\\nDescription: d\\n' >r/DEBIAN/control
        SOURCE_DATE_EPOCH=${V%:*} dpkg-deb -Zgzip --root-owner-group --build r out
        tar -C r --owner=${V#*:} --mtime=@${V%:*} -cf - ./usr | gzip -n >data.tar.gz; ar rD out data.tar.gz";
    expect(&built(script, "1600000000:1000", "1700000000:1001"), &[Timestamp, Ownership], "data.tar.gz");
}

#[test]
fn an_rpm_shows_its_host_and_what_its_payload_holds() {
    let script = r#"printf 'Name: p\nVersion: 1\nRelease: 1\nSummary: s\nLicense: MIT\nBuildArch: noarch\n%%description\nd\n' >p.spec
        printf '%%install\necho "at %s" >%%{buildroot}/f\n%%files\n/f\n' "${V#*,}" >>p.spec
        SOURCE_DATE_EPOCH=1600000000 rpmbuild -bb -D "_topdir $PWD" -D "_buildhost ${V%,*}" \
            -D 'use_source_date_epoch_as_buildtime 1' -D 'clamp_mtime_to_source_date_epoch 1' p.spec; mv RPMS/*/* out"#;
    expect(&built(script, "alder,/srv/a", "birch-22,/srv/a"), &[Hostname], "BUILDHOST");
    let payload = built(script, "alder,/srv/a", "alder,/srv/other");
    expect(&payload, &[Path], "payload › ./f");
    expect_derived(&payload, Checksum, "FILEDIGESTS");
}

#[test]
fn a_wheels_record_follows_the_file_that_it_lists() {
    let script = r#"echo "root = '$V'" >m.py
        sum=$(python3 -c 'import base64,hashlib; print(base64.urlsafe_b64encode(hashlib.sha256(open("m.py","rb").read()).digest()).decode().rstrip("="))')
        echo "m.py,sha256=$sum,$(wc -c <m.py)" >RECORD; touch -d @1600000000 *; zip -qX out.zip m.py RECORD; mv out.zip out"#;
    let comparison = built(script, "/srv/one", "/srv/another");
    expect(&comparison, &[Path], "m.py");
    expect_derived(&comparison, Checksum, "RECORD");
}

#[test]
fn an_oci_images_digests_follow_its_layer() {
    let script = r#"mkdir -p i/blobs/sha256; seq 99 >f
        put() { sum=$(sha256sum <$1 | cut -c-64); cp $1 i/blobs/sha256/$sum; echo "{\"digest\":\"sha256:$sum\",\"size\":$(wc -c <$1)}"; }
        tar --mtime=@$V -cf layer f; gzip -nk layer
        echo "{\"os\":\"linux\",\"rootfs\":{\"diff_ids\":[\"sha256:$(sha256sum <layer | cut -c-64)\"]}}" >config
        echo "{\"schemaVersion\":2,\"config\":$(put config),\"layers\":[$(put layer.gz)]}" >manifest
        echo "{\"manifests\":[$(put manifest)]}" >i/index.json; tar -C i --sort=name --mtime=@0 -cf out ."#;
    let comparison = built(script, "1700000000", "1800000000");
    expect(&comparison, &[Timestamp], "f › mtime");
    expect_derived(&comparison, Checksum, "index.json");
}

#[test]
fn a_checksum_of_nothing_in_sight_stays_a_root() {
    let script = "echo built on $V >f; echo other $V | sha256sum >SUMS; tar --mtime=@0 -cf out f SUMS";
    expect(&built(script, "alder", "birch"), &[Hostname, Content], "SUMS");
}

#[test]
fn sets_of_files_differ_in_names_links_and_executable_bits() {
    let link = |target| File { path: "link", content: FileContent::Link { target } };
    let tool = |executable| File { path: "tool", content: FileContent::Regular { bytes: b"", executable } };
    let comparison =
        compare(&[link(b"/srv/a/x"), tool(true), file("old", b"1")], &[link(b"/srv/b/x"), tool(false)], &[]);
    for place in ["link › link target", "tool › mode", "old"] {
        expect(&comparison, &[Path, Permissions, Content], place);
    }
    expect(&compare(&[link(b"x")], &[file("link", b"x")], &[]), &[Content], "link › kind");
}
