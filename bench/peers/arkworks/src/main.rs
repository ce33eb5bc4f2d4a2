//! arkworks' MSM. peer.go describes the protocol.
//!
//! Usage: arkworks-peer "msm in CURVE GROUP"
//!
//! The files "points" and "scalars" and the result are gnark-crypto's memory, whose Montgomery form arkworks shares.

use ark_ec::short_weierstrass::{Affine, Projective, SWCurveConfig};
use ark_ec::{CurveGroup, VariableBaseMSM};
use ark_ff::{BigInt, Field, Fp, FpConfig, PrimeField};
use std::io::{self, Write};
use std::time::Instant;

fn elements<P: FpConfig<N>, const N: usize>(path: &str) -> Vec<Fp<P, N>> {
    let word = |bytes: &[u8], i: usize| u64::from_le_bytes(bytes[8 * i..][..8].try_into().unwrap());
    let element = |bytes| Fp(BigInt(std::array::from_fn(|i| word(bytes, i))), Default::default());
    std::fs::read(path).unwrap().chunks(8 * N).map(element).collect()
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

fn serve<C, P: FpConfig<N>, R: FpConfig<4>, const N: usize>()
where
    C: SWCurveConfig<ScalarField = Fp<R, 4>, BaseField: Field<BasePrimeField = Fp<P, N>>>,
{
    let degree = C::BaseField::extension_degree() as usize;
    let coordinate = |parts: &[Fp<P, N>]| C::BaseField::from_base_prime_field_elems(parts.iter().copied()).unwrap();
    let point = |xy: &[Fp<P, N>]| Affine::<C>::new_unchecked(coordinate(&xy[..degree]), coordinate(&xy[degree..]));
    let points: Vec<_> = elements("points").chunks(2 * degree).map(point).collect();
    let scalars: Vec<_> = elements::<R, 4>("scalars").iter().map(|s| s.into_bigint()).collect();

    let mut sum = Affine::identity();
    println!("arkworks 0.5");
    for line in io::stdin().lines() {
        let msm = || sum = Projective::<C>::msm_bigint(&points, &scalars).into_affine();
        println!("{}", take_turn(&line.unwrap(), msm));
    }
    let parts = [sum.x, sum.y];
    let words = parts.iter().flat_map(|c| c.to_base_prime_field_elements()).flat_map(|e| e.0 .0);
    io::stdout().write_all(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>()).unwrap();
}

fn main() {
    std::env::set_var("RAYON_NUM_THREADS", std::env::var("OMP_NUM_THREADS").unwrap_or_default());
    match std::env::args().nth(1).as_deref() {
        Some("msm in BN254 G1") => serve::<ark_bn254::g1::Config, _, _, 4>(),
        Some("msm in BN254 G2") => serve::<ark_bn254::g2::Config, _, _, 4>(),
        Some("msm in BLS12-381 G1") => serve::<ark_bls12_381::g1::Config, _, _, 6>(),
        Some("msm in BLS12-381 G2") => serve::<ark_bls12_381::g2::Config, _, _, 6>(),
        other => panic!("no such case: {other:?}"),
    }
}
