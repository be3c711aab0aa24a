//! `libtasuki.so`: the Rust library for C and C++. `tasuki.h` says what each call does, and what its caller must
//! see to.

#![allow(clippy::missing_safety_doc, reason = "tasuki.h has each call's contract")]

mod arguments;
mod block;
mod call;
mod handles;
mod pictures;
mod setup;
mod signals;
mod tensors;

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::time::{Duration, SystemTime};

use rust_library::{Appliance, Spec};

use block::Block;
use call::{Error, Result};
use handles::Handle;
use tensors::{CTensor, Destination, Outgoing};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tasuki_start(config_file: *const c_char) -> Handle {
    let start = || {
        // SAFETY: the header asks for a text or NULL.
        let path = unsafe { arguments::path(config_file, "config_file") }?;
        setup::prepare_process()?;
        Ok(handles::add(Appliance::start(&Spec::load(path)?)?))
    };
    call::run(start).unwrap_or(null_mut())
}

#[unsafe(no_mangle)]
pub extern "C" fn tasuki_error() -> *const c_char {
    call::last_message()
}

#[unsafe(no_mangle)]
pub extern "C" fn tasuki_error_kind() -> c_int {
    call::last_kind()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tasuki_push(
    handle: Handle,
    camera: *const c_char,
    pixels: *const c_void,
    format: *const c_char,
    width: c_int,
    height: c_int,
    stride: c_int,
) -> c_int {
    let time_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
    // SAFETY: the two calls have the same contract.
    unsafe { tasuki_push_at(handle, camera, pixels, format, width, height, stride, time_us) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tasuki_push_at(
    handle: Handle,
    camera: *const c_char,
    pixels: *const c_void,
    format: *const c_char,
    width: c_int,
    height: c_int,
    stride: c_int,
    time_us: i64,
) -> c_int {
    call::run_for_kind(|| {
        let appliance = handles::get(handle)?;
        let time_us = time_us.try_into().map_err(|_| Error::invalid("`time_us` is before 1970"))?;
        // SAFETY: the header asks for two texts and a picture of that format and size, or NULL.
        let (camera, picture) = unsafe {
            let picture = pictures::read(pixels, arguments::text(format, "format")?, width, height, stride)?;
            (arguments::text(camera, "camera")?, picture)
        };
        Ok(appliance.push(camera, picture, SystemTime::UNIX_EPOCH + Duration::from_micros(time_us))?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tasuki_inputs(
    handle: Handle,
    model: *const c_char,
    inputs: *mut *mut CTensor,
    count: *mut usize,
) -> c_int {
    call::run_for_kind(|| {
        // SAFETY: the header asks for two places to write to, or NULL.
        let destination = unsafe { Destination::cleared(inputs, count) }?;
        // SAFETY: the header asks for a text or NULL.
        let model = unsafe { arguments::text(model, "model") }?;
        let inputs = handles::get(handle)?.inputs(model)?;
        destination.fill(&inputs.iter().map(Outgoing::of_input).collect::<Vec<_>>())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tasuki_infer(
    handle: Handle,
    model: *const c_char,
    inputs: *const CTensor,
    input_count: usize,
    outputs: *mut *mut CTensor,
    output_count: *mut usize,
) -> c_int {
    call::run_for_kind(|| {
        // SAFETY: the header asks for two places to write to, or NULL.
        let destination = unsafe { Destination::cleared(outputs, output_count) }?;
        let appliance = handles::get(handle)?;
        // SAFETY: the header asks for a text or NULL.
        let model = unsafe { arguments::text(model, "model") }?;
        // SAFETY: the header asks for that many tensors, each with as much data as it states.
        let inputs = unsafe { tensors::read_all(inputs, input_count) }?;
        let outputs = appliance.infer_tensors(model, inputs)?;
        destination.fill(&outputs.iter().map(Outgoing::of_output).collect::<Result<Vec<_>>>()?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tasuki_receive(handle: Handle, timeout_ms: c_int) -> *mut c_char {
    let receive = || {
        let timeout = u64::try_from(timeout_ms).map_or(Duration::MAX, Duration::from_millis);
        match handles::get(handle)?.receive_json(timeout)? {
            Some(json) => Ok(Block::new([json.len() + 1])?.add_text(&json)),
            None => Ok(null_mut()),
        }
    };
    call::run(receive).unwrap_or(null_mut())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tasuki_apply(handle: Handle, config_file: *const c_char) -> c_int {
    call::run_for_kind(|| {
        let appliance = handles::get(handle)?;
        // SAFETY: the header asks for a text or NULL.
        let path = unsafe { arguments::path(config_file, "config_file") }?;
        appliance.apply(&Spec::load(path)?)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tasuki_finish(handle: Handle) -> c_int {
    call::run_for_kind(|| Ok(handles::get(handle)?.stop()?))
}

#[unsafe(no_mangle)]
pub extern "C" fn tasuki_stop(handle: Handle) {
    call::run(|| {
        if handle.is_null() {
            return Ok(());
        }
        let appliance = handles::get(handle)?;
        handles::remove(handle);
        // This call returns nothing, so a loss would otherwise go unnoticed.
        Ok(appliance.stop().inspect_err(|error| tracing::error!("{error}"))?)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tasuki_free(block: *mut c_void) {
    // SAFETY: the header asks for a block of this library's, or NULL.
    unsafe { block::free(block) }
}
