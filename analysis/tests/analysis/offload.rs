//! Containers of device code. clang's are made by its own tools. nvcc is not in Debian's main archive, so a fat binary
//! is put together here, as nvcc lays it out.

use samebits_model::difference::Cause::*;

use crate::support::*;

#[test]
fn clangs_bundles_and_binaries_are_opened() {
    let device =
        "echo 'int f(int n) { return n * 3; }' > $V.c; clang -O2 --target=nvptx64 -emit-llvm -c $V.c -o gpu.bc";
    let bundler = "touch host.bc; clang-offload-bundler-22 --type=bc --input=host.bc --input=gpu.bc \
        --targets=host-x86_64-unknown-linux-gnu,hip-amdgcn-amd-amdhsa--gfx90a --output=one";
    let packager = "llvm-offload-binary-22 --image=file=gpu.bc,triple=nvptx64,arch=sm_75,kind=cuda -o one";
    let embed = "echo | clang -x c -c - -o host.o; cat one one > two; objcopy host.o out --add-section";
    for (making, place) in [
        (format!("{bundler}; mv one out"), "out › hip-amdgcn-amd-amdhsa--gfx90a › source_filename"),
        (format!("{bundler} --compress; mv one out"), "bundle › hip-amdgcn-amd-amdhsa--gfx90a › source_filename"),
        (format!("{bundler}; {embed} .hip_fatbin=two"), ".hip_fatbin › "),
        (format!("{packager}; mv one out"), "out › nvptx64-sm_75 › source_filename"),
        (format!("{packager}; {embed} .llvm.offloading=two"), ".llvm.offloading › "),
    ] {
        expect(&built(&format!("{device}; {making}"), "unit-x7Kq2ZpA", "unit-9fRtB0wL"), &[TempName], place);
    }
}

#[test]
fn a_fat_binary_is_opened_down_to_ptx_and_a_cubins_sections() {
    let ptx = |name: &str| format!("\n.version 9.2\n.target sm_75\n.file 1 \"/tmp/{name}.gpu\"\n\0").into_bytes();
    let cubin = |name| build("echo 'int f;' > $V.c; clang -c $V.c -o out", name);
    for flags in [0, LZ4, ZSTD] {
        let [a, b] = ["tmpxft_00007e84_00000000-6_k", "tmpxft_00007f10_00000000-6_k"]
            .map(|name| fat_binary(&[(2, cubin(name)), (1, ptx(name))], flags));
        let found = diff(&a, &b);
        expect(&found, &[TempName], "sm_75.cubin › .strtab");
        expect(&found, &[TempName], "sm_75.ptx");
    }
}

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

fn fat_binary(entries: &[(u64, Vec<u8>)], flags: u64) -> Vec<u8> {
    let entry = |(kind, plain): &(u64, Vec<u8>)| {
        let mut stored = match flags {
            LZ4 => lz4_flex::compress(plain),
            ZSTD => zstd::encode_all(&plain[..], 3).unwrap(),
            _ => plain.clone(),
        };
        let [compressed, size] = if flags == 0 { [0, 0] } else { [stored.len() as u64, plain.len() as u64] };
        stored.resize(stored.len().next_multiple_of(8), 0);
        let header = [kind | 64 << 32, stored.len() as u64, compressed, 75 << 32, 0, flags, 0, size];
        [header.map(u64::to_le_bytes).concat(), stored].concat()
    };
    let entries: Vec<u8> = entries.iter().flat_map(entry).collect();
    [&b"\x50\xed\x55\xba\x01\x00\x10\x00"[..], &(entries.len() as u64).to_le_bytes(), &entries].concat()
}
