//! A `malloc` that hands out small blocks in a seeded random order. See `src/heap.rs`.
//!
//! It keeps a few spare blocks of each size. Each call takes a new block from the program's own allocator, and swaps it for
//! a random spare. Every block is that allocator's, so `free` and the rest need no wrapper.

#![no_std]
// Or the compiler would turn our `realloc` of nothing into a call of our `malloc`.
#![no_builtins]

use core::ffi::{c_char, c_long, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU64};

/// glibc's blocks hold 24 bytes, 40 bytes, and so on.
const SIZE_STEP: usize = 16;
const SIZE_SLACK: usize = 8;
const SIZES: usize = 65;
const SPARES: usize = 16;

const SYS_GETRANDOM: c_long = 318;
/// The kernel refuses these flags, and the supervisor answers them with the seed.
const SEED_FLAGS: c_long = 0x5342_0000;

/// Zero without a seed.
static STATE: AtomicU64 = AtomicU64::new(0);
static SPARE_BLOCKS: [[AtomicPtr<c_void>; SPARES]; SIZES] =
    [const { [const { AtomicPtr::new(null_mut()) }; SPARES] }; SIZES];

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = fetch_seed;

unsafe extern "C" {
    fn realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn syscall(number: c_long, ...) -> c_long;
}

extern "C" fn fetch_seed() {
    // SAFETY: the call writes at most the eight bytes of `STATE`.
    unsafe { syscall(SYS_GETRANDOM, STATE.as_ptr(), size_of::<u64>(), SEED_FLAGS) };
}

#[unsafe(no_mangle)]
pub extern "C" fn malloc(size: usize) -> *mut c_void {
    let class = size.saturating_sub(SIZE_SLACK).div_ceil(SIZE_STEP).max(1);
    let (Some(spares), 1..) = (SPARE_BLOCKS.get(class), STATE.load(Relaxed)) else { return allocate(size) };
    loop {
        let new = allocate(class * SIZE_STEP + SIZE_SLACK);
        if new.is_null() {
            return new;
        }
        // The first block of each size must be one of many too, so empty places are filled first.
        let is_filling = spares[SPARES - 1].load(Relaxed).is_null();
        let empty = if is_filling { spares.iter().find(|spare| spare.load(Relaxed).is_null()) } else { None };
        let old = empty.unwrap_or_else(|| &spares[next_random() % SPARES]).swap(new, AcqRel);
        if !old.is_null() {
            return old;
        }
    }
}

/// AddressSanitizer otherwise refuses to start behind a preloaded library.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// `realloc` belongs to whichever allocator the program uses, and takes no `dlsym` to find.
fn allocate(size: usize) -> *mut c_void {
    // SAFETY: with no block, `realloc` only allocates.
    unsafe { realloc(null_mut(), size) }
}

/// Threads may overwrite each other's steps, which only makes the order more random.
fn next_random() -> usize {
    let state = STATE.load(Relaxed).wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    STATE.store(state, Relaxed);
    (state >> 48) as usize
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
