//! egg's and egglog's side of the engine benchmark. It prints what bench/engine/saturate.cpp does.
//!
//!     peers egg-algebra RULES TERMS ITERATIONS REPEATS
//!     peers egg-extract RULES TERMS ITERATIONS REPEATS
//!     peers egg-permute TERMS ITERATIONS REPEATS
//!     peers egglog SETUP TIMED REPEATS

mod permutation;
mod with_egg;
mod with_egglog;

use std::{env, fs, time::Duration};

// The allocator that egglog's own binary uses. egg is faster with it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The nodes of all graphs, and the time that they took.
type Outcome = (usize, Duration);

/// The CPU time of the process so far, user and system.
fn cpu_time() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // Safety: the call only writes to `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

fn peak_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let after = status.split("VmHWM:").nth(1).unwrap();
    let kibibytes: usize = after.split_whitespace().next().unwrap().parse().unwrap();
    kibibytes * 1024
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let file = |i: usize| fs::read_to_string(&arguments[i]).unwrap();
    let number = |i: usize| arguments[i].parse::<usize>().unwrap();
    let once = || match arguments[0].as_str() {
        "egg-algebra" => with_egg::algebra(&file(1), &file(2), number(3)),
        "egg-extract" => with_egg::extract(&file(1), &file(2), number(3)),
        "egg-permute" => with_egg::permute(&file(1), number(2)),
        "egglog" => with_egglog::run(&file(1), &file(2)),
        other => panic!("unknown engine {other}"),
    };
    let repeats = 0..number(arguments.len() - 1);
    let (nodes, time) = repeats.map(|_| once()).min_by_key(|run| run.1).unwrap();
    let (seconds, peak) = (time.as_secs_f64(), peak_bytes());
    println!(r#"{{"nodes": {nodes}, "cpu_seconds": {seconds}, "peak_bytes": {peak}}}"#);
}
