//! The protocol of peer.go, for the peers in Rust.

use std::io;
use std::time::Instant;

/// Gives rayon the threads that the other peers get.
pub fn set_threads() {
    std::env::set_var("RAYON_NUM_THREADS", std::env::var("OMP_NUM_THREADS").unwrap_or_default());
}

/// Prints the peer's name, and takes turns until the input ends.
pub fn serve(name: &str, mut call: impl FnMut()) {
    println!("{name}");
    for line in io::stdin().lines() {
        println!("{}", take_turn(&line.unwrap(), &mut call));
    }
}

/// Returns the seconds for each call in the fastest batch of a turn.
fn take_turn(line: &str, mut call: impl FnMut()) -> f64 {
    let turn: Vec<f64> = line.split_whitespace().map(|x| x.parse().unwrap()).collect();
    let (begun, mut batches, mut best) = (Instant::now(), 0.0, f64::INFINITY);
    while batches < turn[1] || begun.elapsed().as_secs_f64() < turn[2] {
        let start = Instant::now();
        (0..turn[0] as usize).for_each(|_| call());
        best = best.min(start.elapsed().as_secs_f64() / turn[0]);
        batches += 1.0;
    }
    best
}
