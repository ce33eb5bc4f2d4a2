//! arkworks' MSM. peer.go describes the protocol.
//!
//! Usage: arkworks-peer "msm in CURVE GROUP"
//!
//! The files "points" and "scalars" and the result are gnark-crypto's memory, whose Montgomery form arkworks shares.

use ark_ec::short_weierstrass::{Affine, Projective, SWCurveConfig};
use ark_ec::{CurveGroup, VariableBaseMSM};
use ark_ff::{BigInt, Field, Fp, FpConfig, PrimeField};
use std::io::{self, Write};

#[path = "../../turns.rs"]
mod turns;

fn elements<P: FpConfig<N>, const N: usize>(path: &str) -> Vec<Fp<P, N>> {
    let word = |bytes: &[u8], i: usize| u64::from_le_bytes(bytes[8 * i..][..8].try_into().unwrap());
    let element = |bytes| Fp(BigInt(std::array::from_fn(|i| word(bytes, i))), Default::default());
    std::fs::read(path).unwrap().chunks(8 * N).map(element).collect()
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
    turns::serve("arkworks 0.5", || sum = Projective::<C>::msm_bigint(&points, &scalars).into_affine());
    let parts = [sum.x, sum.y];
    let words = parts.iter().flat_map(|c| c.to_base_prime_field_elements()).flat_map(|e| e.0 .0);
    io::stdout().write_all(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>()).unwrap();
}

fn main() {
    turns::set_threads();
    match std::env::args().nth(1).as_deref() {
        Some("msm in BN254 G1") => serve::<ark_bn254::g1::Config, _, _, 4>(),
        Some("msm in BN254 G2") => serve::<ark_bn254::g2::Config, _, _, 4>(),
        Some("msm in BLS12-381 G1") => serve::<ark_bls12_381::g1::Config, _, _, 6>(),
        Some("msm in BLS12-381 G2") => serve::<ark_bls12_381::g2::Config, _, _, 6>(),
        other => panic!("no such case: {other:?}"),
    }
}
