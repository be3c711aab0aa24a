//! The kernels that read frames, compiled for the host, against the CPU's sampler.

use std::process::Command;

use half::f16;

use super::stream::preprocessing_grid_and_block;
use crate::vision::samples::{FORMATS, assert_same_pixels, random_case};
use crate::vision::{Element, Resampler, Sampling, Thumbnail, ThumbnailSampling, Transform};

const HARNESS: &str = r#"
    #include "host_kernels.h"
    extern "C" const int sampling_size = sizeof(Sampling);
    extern "C" void launch(const Sampling* sampling, const int* grid, const int* block, const unsigned char* frame,
                           void* tensor) {
        if (sampling->smoothing == 0)
            run_grid(grid[0] * block[0], grid[1] * block[1], [=] { preprocess(*sampling, frame, tensor); });
        else if (block[0] == kSmoothingThreads && block[1] == 1)
            run_grid(grid[0], grid[1], [=] { smooth(*sampling, frame, tensor); });
    }
    extern "C" void launch_thumbnail(const ThumbnailSampling* sampling, const unsigned char* frame, unsigned char* to) {
        run_grid(kThumbnailWidth, kThumbnailHeight, [=] { thumbnail(*sampling, frame, to); });
    }"#;

type Launch = unsafe extern "C" fn(&Sampling, &[u32; 2], &[u32; 2], *const u8, *mut u32);
type LaunchThumbnail = unsafe extern "C" fn(&ThumbnailSampling, *const u8, *mut u8);

#[test]
fn the_kernels_match_the_cpu_in_every_format_and_element_type() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("harness.cpp");
    let library = folder.path().join("harness.so");
    std::fs::write(&source, HARNESS).unwrap();
    assert!(
        Command::new("g++")
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["-O2", "-shared", "-fPIC", "-Isrc/backend/cuda", "-Itests/standin", "-o"])
            .args([&library, &source])
            .status()
            .unwrap()
            .success()
    );
    // SAFETY: the library is the harness above, and these are its symbols' types.
    let (library, launch, launch_thumbnail) = unsafe {
        let library = libloading::Library::new(&library).unwrap();
        assert_eq!(**library.get::<*const i32>("sampling_size").unwrap() as usize, size_of::<Sampling>());
        let launch = *library.get::<Launch>("launch").unwrap();
        let launch_thumbnail = *library.get::<LaunchThumbnail>("launch_thumbnail").unwrap();
        (library, launch, launch_thumbnail)
    };

    let mut random = fastrand::Rng::with_seed(4);
    for format in FORMATS.into_iter().cycle().take(630) {
        let (frame, mut preprocess) = random_case(&mut random, format);
        let mut samples = vec![0; Thumbnail::SAMPLES];
        // SAFETY: the sampling is this frame's, and there is room for a thumbnail.
        unsafe { launch_thumbnail(&ThumbnailSampling::of(&frame), frame.bytes().as_ptr(), samples.as_mut_ptr()) };
        assert!(samples == Thumbnail::of(&frame).samples(), "{:?}", ThumbnailSampling::of(&frame));

        let warp = (random.u8(..4) == 0)
            .then(|| Transform([[2.0, 2.0, 60.0]; 2].map(|row| row.map(|most| most * (random.f32() - 0.3)))));
        let mut on_gpu = |element: Element, mean, std| {
            (preprocess.layout.element, preprocess.mean, preprocess.std) = (element, mean, std);
            let plain = preprocess.sampling(&frame);
            let sampling = warp.map_or(plain, |warp| plain.warped(warp));
            let (grid, block) = preprocessing_grid_and_block(&sampling);
            let mut words = vec![u32::MAX; sampling.tensor_elements()];
            let mut values = Vec::new();
            // SAFETY: the sampling is this frame's, and the tensor has room for the largest element.
            unsafe { launch(&sampling, &grid, &block, frame.bytes().as_ptr(), words.as_mut_ptr()) };
            let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            element.widen(&bytes[..words.len() * element.size()], &mut values);
            (sampling, values)
        };
        let mean = [10.0, 20.0, 30.0];
        let std = [50.0, 60.0, 70.0];
        let (sampling, floats) = on_gpu(Element::F32, mean, std);
        let mut on_cpu = Vec::new();
        Resampler::default().fill(&sampling, frame.bytes(), &mut on_cpu);
        assert_same_pixels(&sampling, &floats, &on_cpu);

        let rounded: Vec<f32> = floats.iter().map(|value| f16::from_f32(*value).to_f32()).collect();
        assert_eq!(on_gpu(Element::F16, mean, std).1, rounded);
        assert_eq!(on_gpu(Element::U8, [0.0; 3], [1.0; 3]).1, on_gpu(Element::F32, [0.0; 3], [1.0; 3]).1);
    }
    drop(library);
}
