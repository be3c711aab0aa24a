//! Compiles the embedded shim against the TensorRT that is installed, once.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::version::Version;
use crate::error::{Context, Error, Result, refuse};
use crate::model::{Cache, digest};

const SOURCE: &str = include_str!("shim.cpp");
/// All that TensorRT's headers take from CUDA's, so the toolkit need not be installed.
const CUDA_TYPES: &str = include_str!("cuda_runtime_api.h");
const FLAGS: [&str; 7] = ["-std=c++14", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,lazy", "-w"];

/// The package's own for that version, if it was built with one.
pub fn shim_for(version: Version, cache: &Cache) -> Result<PathBuf> {
    let packaged = crate::util::child::program_path().with_file_name(format!("../lib/tasuki/shim-{version}.so"));
    if let Ok(packaged) = packaged.canonicalize() {
        return Ok(packaged);
    }
    let key = digest(&[SOURCE, CUDA_TYPES, &FLAGS.concat(), std::env::consts::ARCH].map(str::as_bytes));
    let entry = format!("shims/tensorrt-{version}-{key}.so");
    if cache.get(&entry).is_none() {
        tracing::info!("compiling the shim for TensorRT {version}, once");
        let folder = crate::util::private::temporary_folder().or_fail("cannot make a folder to compile the shim in")?;
        cache.put(&entry, &compile(folder.path(), version)?)?;
    }
    Ok(cache.path(&entry))
}

fn compile(folder: &Path, version: Version) -> Result<Vec<u8>> {
    // Headers of another version would give a shim that is cached under this one's name.
    let Version { major, minor, patch } = version;
    let guard = format!(
        "\nstatic_assert(NV_TENSORRT_MAJOR == {major} && NV_TENSORRT_MINOR == {minor} && NV_TENSORRT_PATCH == {patch}, \
         \"these headers are not those of the library, TensorRT {version}\");\n"
    );
    for (name, text) in [("shim.cpp", &*(SOURCE.to_string() + &guard)), ("cuda_runtime_api.h", CUDA_TYPES)] {
        std::fs::write(folder.join(name), text).or_fail("cannot write the shim's source")?;
    }
    let compilers =
        std::env::var("CXX").map_or_else(|_| vec!["g++".into(), "c++".into(), "clang++".into()], |named| vec![named]);
    for compiler in &compilers {
        let mut command = Command::new(compiler);
        command
            .args(FLAGS)
            .arg("-isystem")
            .arg(folder)
            .arg(folder.join("shim.cpp"))
            .arg("-o")
            .arg(folder.join("shim.so"));
        if let Some(root) = std::env::var_os("TENSORRT_ROOT") {
            command.arg("-isystem").arg(Path::new(&root).join("include"));
        }
        let output = match command.env("LC_ALL", "C").output() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            output => output.or_fail(format!("cannot run {compiler}"))?,
        };
        if output.status.success() {
            return std::fs::read(folder.join("shim.so")).or_fail("cannot read the compiled shim");
        }
        let messages = String::from_utf8_lossy(&output.stderr);
        let cause =
            messages.lines().find_map(|line| line.split_once("error: ")).map_or(messages.trim(), |(_, cause)| cause);
        return Err(Error::refusal(format!("{compiler} cannot compile the shim: {cause}")).with_remedy(
            "Install TensorRT's headers (`sudo apt install libnvinfer-dev libnvinfer-plugin-dev libnvonnxparsers-dev`), \
             set TENSORRT_ROOT to the folder that holds their `include`, or name a ready shim in `tensorrt_shim`",
        ));
    }
    refuse!(
        "there is no C++ compiler ({}). Run `sudo apt install g++`, or name a ready shim in `tensorrt_shim`",
        compilers.join(", ")
    )
}
