//! The two steps that touch every sample, with a vector kernel where the CPU has one.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code)]
mod neon;

#[cfg(target_arch = "x86_64")]
use avx2 as vector;
#[cfg(target_arch = "aarch64")]
use neon as vector;

use super::grid::{HEIGHT, SampleSet, WIDTH};
use super::tolerance::Tolerance;
use crate::vision::Thumbnail;

/// The kernels take this many samples at a time, which is also the number of bits in a word of a `SampleSet`.
const CHUNK: usize = 32;
type Chunk = [u8; CHUNK];

/// Returns the samples after a 3 × 3 binomial blur, which leaves three eighths of their noise.
pub fn blurred(picture: &Thumbnail) -> Vec<u8> {
    let samples = picture.samples();
    let with_edge_rows = [&samples[..WIDTH], samples, &samples[samples.len() - WIDTH..]].concat();
    // There is one spare byte at either end, so that the second pass can treat all rows as one.
    let mut columns = vec![0; samples.len() + 2];
    mix([&with_edge_rows, samples, &with_edge_rows[2 * WIDTH..]], &mut columns[1..]);
    let mut blurred = vec![0; samples.len()];
    mix([&columns, &columns[1..], &columns[2..]], &mut blurred);
    for y in 0..HEIGHT {
        let first = y * WIDTH;
        let last = first + WIDTH - 1;
        blurred[first] = mix_one(columns[first + 1], columns[first + 1], columns[first + 2]);
        blurred[last] = mix_one(columns[last], columns[last + 1], columns[last + 1]);
    }
    blurred
}

/// Mixes a quarter of the first, half of the second and a quarter of the third, for as many whole chunks as all have.
fn mix(sources: [&[u8]; 3], mixed: &mut [u8]) {
    let sources = sources.map(|source| source.as_chunks().0);
    let mixed = mixed.as_chunks_mut().0;
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if vector::mix(sources, mixed) {
        return;
    }
    mix_scalar(sources, mixed);
}

fn mix_scalar(sources: [&[Chunk]; 3], mixed: &mut [Chunk]) {
    let [first, second, third] = sources.map(<[Chunk]>::as_flattened);
    for (mixed, ((first, second), third)) in
        mixed.as_flattened_mut().iter_mut().zip(first.iter().zip(second).zip(third))
    {
        *mixed = mix_one(*first, *second, *third);
    }
}

/// Each mean is rounded up, as the vector instructions do it.
fn mix_one(first: u8, second: u8, third: u8) -> u8 {
    let outer = (u16::from(first) + u16::from(third)).div_ceil(2);
    (outer + u16::from(second)).div_ceil(2) as u8
}

/// Returns the samples that have risen or fallen by more than the tolerance.
pub fn differing(before: &[u8], now: &[u8], tolerance: &Tolerance) -> SampleSet {
    let pictures = [before, now].map(|picture| picture.as_chunks().0);
    let mut samples = SampleSet::default();
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if vector::compare(pictures, tolerance, samples.words_mut()) {
        return samples;
    }
    compare_scalar(pictures, tolerance, samples.words_mut());
    samples
}

fn compare_scalar([before, now]: [&[Chunk]; 2], tolerance: &Tolerance, words: &mut [u32]) {
    for (word, (before, now)) in words.iter_mut().zip(before.iter().zip(now)) {
        *word = 0;
        for (bit, (before, now)) in before.iter().zip(now).enumerate() {
            let band = usize::from(before >> 4);
            let differs = now.saturating_sub(*before) > tolerance.rise[band]
                || before.saturating_sub(*now) > tolerance.fall[band];
            *word |= u32::from(differs) << bit;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_kernels_give_the_same_as_the_scalar_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        let pictures = [(); 3].map(|()| Thumbnail::from_fn(|_, _| random.u8(..)));
        let samples = pictures.each_ref().map(Thumbnail::samples);
        let chunks = samples.map(|samples| samples.as_chunks().0);

        let mut fastest = vec![0; Thumbnail::SAMPLES];
        let mut scalar = fastest.clone();
        mix(samples, &mut fastest);
        mix_scalar(chunks, scalar.as_chunks_mut().0);
        assert_eq!(fastest, scalar);

        let tolerance = Tolerance { rise: [(); 16].map(|()| random.u8(..)), fall: [(); 16].map(|()| random.u8(..)) };
        let mut scalar = SampleSet::default();
        compare_scalar([chunks[0], chunks[1]], &tolerance, scalar.words_mut());
        assert_eq!(differing(samples[0], samples[1], &tolerance).words_mut(), scalar.words_mut());
    }

    #[test]
    fn the_blur_repeats_the_edges_and_does_not_wrap_around() {
        let picture = Thumbnail::from_fn(|x, y| if x == WIDTH - 1 && y == 0 { 160 } else { 0 });
        let lit: Vec<_> = blurred(&picture).into_iter().enumerate().filter(|(_, level)| *level > 0).collect();
        assert_eq!(lit, [(WIDTH - 2, 30), (WIDTH - 1, 90), (2 * WIDTH - 2, 10), (2 * WIDTH - 1, 30)]);
    }
}
