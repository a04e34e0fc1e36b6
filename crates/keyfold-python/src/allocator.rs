//! Page faults cost as much as the grouping itself on large answers, so the allocator is mimalloc,
//! which keeps and reuses its pages. It gives them back only while it is in use, though, so once
//! large blocks have stopped being freed, a thread of ours has it give back all that it can.
//!
//! It never gives back address space, so under a cap on that the system's allocator serves instead.

#![expect(unsafe_code, reason = "an allocator is an unsafe trait")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_long;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

use libmimalloc_sys::{mi_collect, mi_option_get, mi_option_purge_delay, mi_option_set};
use mimalloc::MiMalloc;

const LARGE_BYTES: usize = 1 << 16;
/// A run that follows another within this time finds its pages still there.
const QUIET: Duration = Duration::from_secs(1);

static HAS_FREED: AtomicBool = AtomicBool::new(false);
/// Null, or a thread that is never freed.
static SWEEPER: AtomicPtr<Thread> = AtomicPtr::new(std::ptr::null_mut());

static IS_CAPPED: LazyLock<bool> = LazyLock::new(|| {
    #[cfg(target_os = "linux")]
    return rustix::process::getrlimit(rustix::process::Resource::As).current.is_some();
    #[cfg(not(target_os = "linux"))]
    false
});

/// Calls a method of the one allocator that serves this process.
macro_rules! chosen {
    ($($call:tt)*) => { if *IS_CAPPED { System.$($call)* } else { MiMalloc.$($call)* } };
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: every call is passed on unchanged to one allocator, and neither choosing that nor waking a
// thread allocates.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        unsafe { chosen!(alloc(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { chosen!(alloc_zeroed(layout)) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { chosen!(realloc(pointer, layout, size)) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { chosen!(dealloc(pointer, layout)) };
        if layout.size() >= LARGE_BYTES && !HAS_FREED.load(Relaxed) {
            HAS_FREED.store(true, Relaxed);
            // SAFETY: it is null, or points to a thread that was leaked.
            unsafe { SWEEPER.load(Acquire).as_ref() }.inspect(|sweeper| sweeper.unpark());
        }
    }
}

fn sweep() {
    loop {
        if HAS_FREED.load(Relaxed) {
            while HAS_FREED.swap(false, Relaxed) {
                thread::sleep(QUIET);
            }
            // SAFETY: any thread may call it at any time.
            unsafe { mi_collect(true) };
        }
        thread::park();
    }
}

/// Starts the thread once some run has been large, so that small ones leave a process with one thread.
/// A forked child has none of its parent's threads, and starts its own.
pub fn tidy_later() {
    static STARTED_IN: AtomicU32 = AtomicU32::new(0);
    if HAS_FREED.load(Relaxed) && STARTED_IN.swap(std::process::id(), Relaxed) != std::process::id()
    {
        let sweeper = thread::Builder::new().name("keyfold-sweeper".to_owned()).spawn(sweep);
        if let Ok(sweeper) = sweeper {
            SWEEPER.store(Box::leak(Box::new(sweeper.thread().clone())), Release);
        }
    }
}

/// While one of these exists, freed pages go back at once, so that a memory limit bounds the process.
pub struct Frugal(());

static FRUGAL: Mutex<isize> = Mutex::new(0);

impl Frugal {
    pub fn new() -> Self {
        Self::count(1);
        Self(())
    }

    fn count(change: isize) {
        static USUAL_DELAY: OnceLock<c_long> = OnceLock::new();
        let mut count = FRUGAL.lock().unwrap_or_else(PoisonError::into_inner);
        *count += change;
        // SAFETY: the option is one word, which mimalloc reads anew whenever it frees pages.
        unsafe {
            let usual = *USUAL_DELAY.get_or_init(|| mi_option_get(mi_option_purge_delay));
            mi_option_set(mi_option_purge_delay, if *count > 0 { 0 } else { usual });
        }
    }
}

impl Drop for Frugal {
    fn drop(&mut self) {
        Self::count(-1);
    }
}
