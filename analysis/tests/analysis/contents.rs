//! What `same-contents` sets aside, and all that it must not.

use samebits_analysis::compare_contents;
use samebits_model::against::{ContentsComparison, MismatchKind, SetAsideKind};

use crate::support::{build, file};

/// Python for `$V`, which changes `members` or `options` before they are packed, or defines `after` for the bytes.
const PACKER: &str = r#"
python3 -W ignore - <<'END'
import gzip, io, lzma, os, struct, tarfile, zipfile, zlib
members = [dict(name=name, data=(name + ' holds text\n').encode() * 40, mode=0o644, link=None) for name in ['p/a.py', 'p/b.py']]
options = dict(time=1_600_000_000, level=6, owner=0, comment=b'', method=zipfile.ZIP_DEFLATED)
a, b = members
after = lambda data: data
def rewrite(tar, at, text):
    header = bytearray(tar[:512])
    header[at:at + len(text)], header[148:156] = text, b' ' * 8
    header[148:155] = b'%06o\0' % sum(header)
    return bytes(header) + tar[512:]
def widen_size(data, *numbers):
    size, at = struct.unpack('<II', data[-10:-2])
    entry, extra = bytearray(data[at:at + 52]), struct.pack(f'<HH{len(numbers)}Q', 1, 8 * len(numbers), *numbers)
    struct.pack_into('<IHH', entry, 24, 0xffffffff, 6, len(extra))
    return data[:at] + entry + extra + data[at + 52:-10] + struct.pack('<IIH', size + len(extra), at, 0)
exec(os.environ['V'])

def pack_zip():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, 'w') as archive:
        for member in members:
            info = zipfile.ZipInfo(member['name'], __import__('time').gmtime(options['time'])[:6])
            info.external_attr = (member['mode'] | (0o120000 if member['link'] else 0o100000)) << 16
            info.extra = member.get('extra', b'')
            archive.writestr(info, member['data'], options['method'], options['level'])
        archive.comment = options['comment']
    return buffer.getvalue()

def pack_tar():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode='w', format=options.get('format', tarfile.PAX_FORMAT)) as archive:
        for member in members:
            info = tarfile.TarInfo(member['name'])
            info.mode, info.mtime, info.uid, info.size = member['mode'], options['time'], options['owner'], len(member['data'])
            info.pax_headers = member.get('pax', {})
            if member['link']:
                info.type, info.linkname, info.size = member.get('type', tarfile.SYMTYPE), member['link'], 0
            archive.addfile(info, io.BytesIO(member['data']))
    return options.get('inside', lambda data: data)(buffer.getvalue())

open('out', 'wb').write(after(PACK))
END"#;

const ZIP: &str = "pack_zip()";
const TAR: &str = "pack_tar()";
const TAR_GZ: &str = "gzip.compress(pack_tar(), options['level'], mtime=0)";
const TAR_XZ: &str = "lzma.compress(pack_tar(), preset=options['level'])";

fn packed(format: &str, change: &str) -> Vec<u8> {
    build(&PACKER.replace("PACK)", &format!("{format})")), change)
}

fn compare(ours: &[u8], theirs: &[u8]) -> ContentsComparison {
    compare_contents(&[file("out", ours)], &[file("out", theirs)])
}

fn kinds(comparison: &ContentsComparison) -> Vec<SetAsideKind> {
    comparison.set_aside.iter().map(|aside| aside.kind).collect()
}

#[test]
fn compression_times_owners_and_order_are_set_aside_and_named_exactly() {
    use SetAsideKind::{Compression, Order, Owners, Times};
    for (formats, change, expected) in [
        (&[ZIP, TAR_GZ, TAR_XZ][..], "options['level'] = 0", &[Compression][..]),
        (&[ZIP], "options['method'] = zipfile.ZIP_STORED", &[Compression]),
        (&[ZIP], "options['level'] = 0; after = lambda data: widen_size(data, len(a['data']))", &[Compression]),
        (&[ZIP, TAR, TAR_GZ], "options['time'] += 86400", &[Times]),
        (&[TAR, TAR_GZ], "options['time'] += 0.5", &[Times]),
        (&[TAR, TAR_XZ], "options['owner'] = 1000", &[Owners]),
        (&[ZIP, TAR, TAR_GZ], "members.reverse()", &[Order]),
        (&[ZIP], "members.reverse(); options.update(level=0, time=1_700_000_000)", &[Compression, Times, Order]),
    ] {
        for format in formats {
            let comparison = compare(&packed(format, ""), &packed(format, change));
            assert!(
                comparison.mismatches.is_empty() && kinds(&comparison) == expected,
                "{format}, {change}: {comparison:?}"
            );
        }
    }
}

#[test]
fn true_zip64_fields_are_no_mismatch() {
    let [ours, theirs] =
        [6, 0].map(|level| packed(ZIP, &format!("zipfile.ZIP64_LIMIT = 100; options['level'] = {level}")));
    assert_eq!(compare(&ours, &theirs).mismatches, []);
}

#[test]
fn what_real_tools_pack_in_their_own_ways_has_the_same_contents() {
    let files = "mkdir -p p/DEBIAN; seq 2000 > p/a; echo b > p/b; touch -d @$((1600000000 + V * 4000)) p/* p";
    let control =
        r"printf 'Package: p\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n' > p/DEBIAN/control";
    for pack in [
        "zip -q -$V out.zip p/a p/b; mv out.zip out",
        "if [ $V = 1 ]; then zip -qX out.zip p/a p/b; mv out.zip out; else zip -q - p/b p/a | cat > out; fi",
        "tar --format=posix --owner=$V -cf - p/a p/b | gzip -$V > out",
        "tar -cf - p/a p/b | zstd -q -$V > out",
        "bzip2 -$V < p/a > out",
        &format!("{control}; dpkg-deb -Zgzip -z$V --build p out >/dev/null"),
    ] {
        let script = format!("{files}; {pack}");
        let comparison = compare(&build(&script, "1"), &build(&script, "9"));
        assert!(comparison.mismatches.is_empty() && !comparison.set_aside.is_empty(), "{pack}: {comparison:?}");
    }
}

#[test]
fn nothing_else_hides_behind_other_times() {
    use MismatchKind::{Added, Changed, Header, Missing, Mode, Structure};
    let all = &[ZIP, TAR, TAR_GZ][..];
    let pad_stream = "real = zipfile._get_compressor
class Padded:
    def __init__(self, *arguments): self.real = real(*arguments); self.compress = self.real.compress
    def flush(self): return self.real.flush() + b'hidden'
zipfile._get_compressor = Padded";
    for (formats, change, kind, name) in [
        (all, "b['data'] += b'import os\\n'", Changed, "p/b.py"),
        (all, "members.append(dict(a, name='p/evil.pth'))", Added, "p/evil.pth"),
        (all, "members.append(dict(a))", Added, "p/a.py"),
        (all, "members.pop()", Missing, "p/b.py"),
        (all, "b['mode'] = 0o755", Mode, "p/b.py"),
        (all, "b['mode'] = 0o4644", Mode, "p/b.py"),
        (all, "b['mode'] = 0o664", Mode, "p/b.py"),
        (&[ZIP], "b['link'] = True", Header, "p/b.py"),
        (&[TAR], "b['link'] = '/etc/passwd'", Changed, "p/b.py"),
        (&[TAR], "b['pax'] = {'SCHILY.xattr.security.capability': 'x'}", Header, "p/b.py"),
        (&[TAR], "b['pax'] = {'uname': 'payload ' * 100}", Header, "p/b.py"),
        (&[ZIP], r"b['extra'] = b'\x75\x70\x05\x00\x01name'", Header, "p/b.py"),
        (&[TAR], r"b['pax'] = {'uname': '\n15 path=p/a.py'}", Header, "p/b.py"),
        (&[ZIP], "after = lambda data: widen_size(data, 0)", Structure, "p/a.py"),
        (&[ZIP], "after = lambda data: widen_size(data, 0, 0)", Structure, "p/a.py"),
        (&[TAR], "b['pax'] = {'atime': 'payload'}", Header, "p/b.py"),
        (&[TAR], "b['pax'] = {'device': '0'}", Header, "p/b.py"),
        (&[TAR], "options['time'] += 0.5; after = lambda data: rewrite(data, 20, b'payload')", Header, "p/a.py"),
        (&[ZIP], r"b['extra'] = b'\x55\x54\x05\x00\x01time' * 2", Structure, "p/b.py"),
        (&[ZIP], "options['comment'] = b'hidden'", Header, "out"),
        (&[ZIP], "after = lambda data: b'#!/bin/sh\\n' + data", Structure, "out"),
        (&[ZIP, TAR_GZ, TAR_XZ], "after = lambda data: data + b'hidden'", Structure, "out"),
        (&[TAR_GZ], "after = lambda data: data + bytes(4)", Structure, "out"),
        (&[TAR_GZ], "after = lambda data: data + gzip.compress(b'')", Structure, "out"),
        (&[TAR_GZ], r"after = lambda data: data[:3] + b'\x10' + data[4:10] + b'hidden\0' + data[10:]", Header, "out"),
        (&[TAR_GZ], r"after = lambda data: data[:3] + b'\x08' + data[4:10] + b'.bashrc\0' + data[10:]", Header, "out"),
        (&[TAR, TAR_GZ], "options['inside'] = lambda data: data[:-6] + b'hidden'", Header, "out"),
        (&[TAR], "options['inside'] = lambda data: data[:1500] + b'hidden' + data[1506:]", Header, "p/a.py"),
        (&[ZIP], pad_stream, Structure, "p/a.py"),
        (&[ZIP], "after = lambda data: data.replace(b'p/b.py', b'p/c.py', 1)", Header, "p/b.py"),
    ] {
        for format in formats {
            let comparison =
                compare(&packed(format, ""), &packed(format, &format!("options['time'] += 100\n{change}")));
            let first = comparison.mismatches.first().map(|mismatch| (mismatch.kind, mismatch.name()));
            assert_eq!(first, Some((kind, name)), "{format}, {change}: {comparison:?}");
        }
    }
}

#[test]
fn owners_order_and_inner_archives_count_where_they_change_what_is_unpacked() {
    for (shared, change) in [
        ("b['mode'] = 0o4755", "options['owner'] = 1000"),
        ("members.append(dict(b, name='p/a.py'))", "members.reverse()"),
        ("b['name'] = 'p/./A.py'", "members.reverse()"),
        ("b['name'] = 'p/a.py. '", "members.reverse()"),
        (r"a['name'] = 'p/\u00e9.py'; b['name'] = 'p/e\u0301.py'", "members.reverse()"),
        (r"a['name'] = 'p/s.py'; b['name'] = 'p/\u017f.py'", "members.reverse()"),
        ("a.update(name='p', link='/tmp')", "members.reverse()"),
        ("b.update(link='p/a.py', type=tarfile.LNKTYPE)", "members.reverse()"),
        ("b['name'] = 'p-1.data/purelib/p/a.py'", "members.reverse()"),
        (
            "b['link'] = 'x' * 200; options['time'] += 1",
            "options['time'] += 1; after = lambda data: data.replace(b'linkpath=xxx', b'link target=')",
        ),
        ("options['format'] = tarfile.GNU_FORMAT", "after = lambda data: rewrite(data, 345, b'00000000007')"),
        ("text = b['data']; b['data'] = gzip.compress(text, mtime=0)", "b['data'] = gzip.compress(text, 0, mtime=0)"),
    ] {
        let comparison = compare(&packed(TAR, shared), &packed(TAR, &format!("{shared}\n{change}")));
        assert!(!comparison.mismatches.is_empty(), "{shared}; {change}");
    }
}

#[test]
fn no_byte_of_a_zip_can_change_unseen_but_in_the_fields_that_are_set_aside() {
    let stored = "options['method'] = zipfile.ZIP_STORED; members.pop(); a['data'] = b'text'";
    let (ours, later) = (packed(ZIP, stored), packed(ZIP, &format!("{stored}; options['time'] += 10 ** 8")));
    let central = later.windows(4).position(|window| window == b"PK\x01\x02").unwrap();
    let passes = |at: &usize| {
        let mut theirs = later.clone();
        theirs[*at] ^= 0x10;
        compare(&ours, &theirs).mismatches.is_empty()
    };
    // The version to extract and the time; then the maker's version, those two again, and the guess that it is text.
    let local = [4, 5, 10, 11, 12, 13].into_iter();
    let expected: Vec<_> = local.chain([4, 6, 7, 12, 13, 14, 15, 36, 37].map(|at| central + at)).collect();
    assert_eq!((0..later.len()).filter(passes).collect::<Vec<_>>(), expected);
}
