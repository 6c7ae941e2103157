//! File systems, documents and the other formats that teams ship.

use samebits_analysis::{Limits, compare_within, no_disassembler};
use samebits_model::difference::Cause::{self, *};

use crate::support::*;

const TREE: &str = "mkdir -p d/sub; seq 3000 >d/sub/list; echo text >d/note\n";

#[track_caller]
fn check(script: &str, variants: [&str; 2], causes: &[Cause], place: &str) {
    expect(&built(script, variants[0], variants[1]), causes, place);
}

const TIMES: [&str; 2] = ["1700000000", "1800000000"];
const FOLDERS: [&str; 2] = ["/home/ann/src", "/home/roberta/work/src"];

#[test]
fn file_systems_are_opened_down_to_times_and_contents() {
    let level = "find d -exec touch -d @1600000000 {} +";
    for pack in [
        "mksquashfs d out -quiet -mkfs-time 0",
        "E2FSPROGS_FAKE_TIME=1 /sbin/mke2fs -qt ext4 -U clear -E hash_seed=11111111-1111-1111-1111-111111111111 -d d out 2M",
        "/sbin/mkfs.vfat --invariant -C out 1024; mcopy -smi out d ::",
    ] {
        let comparison = built(&format!("{TREE}{level}; touch -md @$V d/note; {pack}"), TIMES[0], TIMES[1]);
        expect(&comparison, &[Timestamp], "mtime");
        let comparison = built(&format!("{TREE}echo $V >>d/sub/list; {level}; {pack}"), FOLDERS[0], FOLDERS[1]);
        assert!(
            comparison.roots().any(|root| root.cause == Path && root.location[1].name.ends_with("sub/list")),
            "{}",
            listing(&comparison)
        );
    }
    let iso = format!("{TREE}chmod $V d/note; genisoimage -quiet -R -J -o out d");
    assert!(built(&iso, "644", "600").roots().any(|root| root.cause == Permissions && root.location[1].name == "note"));
}

#[test]
fn json_and_xml_are_named_by_key() {
    let lock = r#"echo "{\"packages\": [{\"name\": \"a\", \"version\": \"${V% *}\"}, {\"name\": \"b\", \"version\": \"${V#* }\"}]}" | tr , '\n' | sed '$!s/$/,/' >out"#;
    check(lock, ["1.0 2.0", "2.0 1.0"], &[Content], "packages[a].version");
    check(r#"echo "{\"all\": [$V]}" >out"#, ["1, 2, 3", "3, 1, 2"], &[Ordering], "all");
    check(
        r#"echo "<bom><tool name='cc'><home>$V</home></tool><tool name='ld'/></bom>" >out"#,
        FOLDERS,
        &[Path],
        "bom.tool[cc].home",
    );
}

#[test]
fn databases_images_and_documents_are_opened() {
    let python = |code: &str| format!("python3 - <<END\nimport sqlite3, struct, zlib\n{code}\nEND");
    let rows = "db = sqlite3.connect('out'); db.execute('create table t (a, b)')\n\
                db.executemany('insert into t values (?, ?)', [(n, 'x' * n) for n in $V(range(0, 9000, 50))]); db.commit()";
    check(&python(rows), ["list", "reversed"], &[Ordering], "table t");
    let png = "chunk = lambda kind, data: struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))\n\
               open('out', 'wb').write(b'\\x89PNG\\r\\n\\x1a\\n' + chunk(b'IHDR', struct.pack('>IIBBBBB', 1, 1, 8, 0, 0, 0, 0))\n\
               + chunk(b'zTXt', b'Source\\0\\0' + zlib.compress(b'$V')) + chunk(b'IDAT', zlib.compress(b'\\0\\0')) + chunk(b'IEND', b''))";
    check(&python(png), FOLDERS, &[Path], "text Source");
    let firmware =
        "open('out', 'wb').write(b'\\0\\1head' + zlib.compress(b'built in $V\\n' + b'text\\n' * 99) + b'\\0tail')";
    check(&python(firmware), FOLDERS, &[Path], "zlib stream 1");
    check("echo text | SOURCE_DATE_EPOCH=$V groff -Tpdf >out", TIMES, &[Timestamp], "CreationDate");
}

#[test]
fn ordinary_variants_of_known_formats_are_read() {
    for pack in [
        "tar -cf - d | gzip -n >out; head -c 900 /dev/zero >>out",
        "tar -cf - d | zstd --long=31 >out",
        "zip -qrX d.zip d; { seq 99; cat d.zip; } >out",
        "zip -qrX d.zip d; cat /bin/true d.zip >all.zip; zip -qA all.zip; mv all.zip out",
    ] {
        check(&format!("{TREE}find d -exec touch -d @$V {{}} +; {pack}"), TIMES, &[Timestamp], "mtime");
    }
    check(
        "echo \"int limit(void) { return $V; }\" | clang -target wasm32 -O1 -xc -c - -o out",
        ["1000", "2000"],
        &[Code],
        "limit",
    );
}

#[test]
fn a_large_tar_stream_gives_the_same_roots_as_one_that_is_held_whole() {
    let script = format!(
        "{TREE}seq 9000 >d/same; echo $V >>d/sub/list; touch -d @${{#V}} d/*; tar --format=pax --pax-option=delete=atime,delete=ctime --sort=name --mtime=@${{#V}} -cf - d | zstd >out"
    );
    let [a, b] = FOLDERS.map(|folder| build(&script, folder));
    let roots = |limits| {
        let comparison = compare_within(&[file("out", &a)], &[file("out", &b)], &[], limits, &no_disassembler);
        assert_eq!(causes(&comparison), [Timestamp, Path], "{}", listing(&comparison));
        comparison.roots().cloned().collect::<Vec<_>>()
    };
    // The unchanged member alone is over this limit.
    assert_eq!(
        roots(Limits { whole_tar_bytes: 1000, stream_bytes: 40_000, ..Limits::default() }),
        roots(Limits::default())
    );
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn the_formats_of_android_dotnet_windows_and_shaders_are_opened() {
    let smali =
        r#"printf '.class LA;\n.super Ljava/lang/Object;\n.source "%s"\n' $V >a.smali; smali assemble a.smali -o out"#;
    check(smali, FOLDERS, &[Path], "string_data");
    let manifest = r#"echo "<manifest package='a.b'><application label='$V'/></manifest>" >AndroidManifest.xml
                      aapt package -M AndroidManifest.xml -F a.apk; mv a.apk out"#;
    check(manifest, FOLDERS, &[Path], "manifest.application.@label");
    let assembly = built("echo 'class A {}' >a.cs; mcs -target:library a.cs; mv a.dll out", "", "");
    assert!(listing(&assembly).contains("MVID") || assembly.differences.is_empty(), "{}", listing(&assembly));
    let pdb = r#"echo 'int f(void) { return 1; }' >f.c; clang -target x86_64-windows -gcodeview -g -ffile-compilation-dir=$V -c f.c
                 lld-link /debug /dll /noentry /pdbsourcepath:/src /pdb:out f.o"#;
    let pdb = built(pdb, FOLDERS[0], FOLDERS[1]);
    assert!(causes(&pdb).contains(&Path), "{}", listing(&pdb));
    expect_derived(&pdb, BuildId, "GUID");
    let shader = r#"printf '#version 450\nlayout(location = 0) out float c;\nvoid main() { c = gl_FragCoord.x %s gl_FragCoord.y; }' "$V" >a.frag
                    glslangValidator -V a.frag -o out"#;
    check(shader, ["+", "-"], &[Code], "main");
}
