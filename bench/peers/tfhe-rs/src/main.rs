//! TFHE-rs, with its classic bootstrap at a failure rate of 2^-128. peer.go describes the protocol.
//!
//! Usage: tfhe-rs-peer bootstrap|add|compare|multiply|divide
//!
//! The file "values" and the result are 64-bit words. A bootstrap looks each value up in the file "table".

use rayon::prelude::*;
use std::io::{self, Write};
use tfhe::shortint::parameters::PARAM_MESSAGE_2_CARRY_2_KS_PBS_GAUSSIAN_2M128 as PARAMETERS;

#[path = "../../turns.rs"]
mod turns;

fn words(path: &str) -> Vec<u64> {
    std::fs::read(path).unwrap().chunks(8).map(|word| u64::from_le_bytes(word.try_into().unwrap())).collect()
}

/// Times a call, and returns its last result.
fn timed<T>(call: impl Fn() -> T) -> T {
    let mut last = None;
    turns::serve("TFHE-rs 1.8.2", || last = Some(call()));
    last.unwrap()
}

fn bootstrap(values: &[u64]) -> Vec<u64> {
    let (client, server) = tfhe::shortint::gen_keys(PARAMETERS);
    let entries = words("table");
    let table = server.generate_lookup_table(|v| entries[v as usize]);
    let digits: Vec<_> = values.iter().map(|&v| client.unchecked_encrypt(v)).collect();
    let results: Vec<_> = timed(|| digits.par_iter().map(|x| server.apply_lookup_table(x, &table)).collect());
    results.iter().map(|y| client.decrypt_message_and_carry(y)).collect()
}

fn integers(op: &str, values: &[u64]) -> u64 {
    let (client, server) = tfhe::integer::gen_keys_radix(PARAMETERS, 16);
    let (x, y) = (client.encrypt(values[0]), client.encrypt(values[1]));
    match op {
        "add" => client.decrypt(&timed(|| server.add_parallelized(&x, &y))),
        "compare" => client.decrypt_bool(&timed(|| server.lt_parallelized(&x, &y))).into(),
        "multiply" => client.decrypt(&timed(|| server.mul_parallelized(&x, &y))),
        "divide" => client.decrypt(&timed(|| server.div_parallelized(&x, &y))),
        other => panic!("no such case: {other}"),
    }
}

fn main() {
    turns::set_threads();
    let (op, values) = (std::env::args().nth(1).unwrap_or_default(), words("values"));
    let result = if op == "bootstrap" { bootstrap(&values) } else { vec![integers(&op, &values)] };
    io::stdout().write_all(&result.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>()).unwrap();
}
