//! Tells a model from a configuration on the command line, and says what is wrong with something that is neither.

use std::io::Read;
use std::path::Path;

use crate::config::{StarterModel, resolve_path};
use crate::error::{Error, Result, refuse};
use crate::model::{Format, HubFile, catalog};
use crate::util::private::folder_of;
use crate::util::secret::is_address_in_place_of_file;
use crate::util::spelling::{hint, nearest};

const CAMERA_ADVICE: &str = "A camera, a video or a picture goes after --source";

pub enum Argument<'a> {
    Model(StarterModel),
    /// A configuration, or a mistake.
    Other(&'a Path),
}

impl<'a> Argument<'a> {
    pub fn of(typed: &'a Path) -> Result<Self> {
        let text = typed.to_string_lossy();
        if let Some((scheme, rest)) = text.split_once("://") {
            check_address(scheme, rest)?;
            return Ok(Self::Model(StarterModel::File(text.into())));
        }
        if is_address_in_place_of_file(&resolve_path(Path::new(""), &text)) {
            return Err(missing_and_unquoted());
        }
        let format = Format::of(typed);
        if format.is_none() && !starts_like_onnx(typed) {
            return Ok(match catalog::find(&text) {
                Ok(entry) if !typed.is_file() => Self::Model(StarterModel::Catalog(entry.name)),
                _ => Self::Other(typed),
            });
        }
        format.map_or(Ok(()), |format| format.check_runnable(&text))?;
        if typed.to_str().is_none() {
            refuse!("the name of {text} is not UTF-8, which a configuration needs. Rename it");
        }
        if !resolve_path(Path::new(""), &text).exists() {
            return Err(missing(typed));
        }
        // A configuration's text loses the spaces around it.
        let start = if text.starts_with(char::is_whitespace) { "./" } else { "" };
        Ok(Self::Model(StarterModel::File(format!("{start}{text}"))))
    }
}

/// Only the hub's addresses are quoted, since any other may hold a password.
fn check_address(scheme: &str, rest: &str) -> Result<()> {
    match &*scheme.to_lowercase() {
        "hf" => match HubFile::parse(rest) {
            Some(file) => Format::of(Path::new(&file.file)).map_or(Ok(()), |format| format.check_runnable(&file)),
            None => refuse!("hf://{rest} does not name a file. Write hf://owner/repo/file.onnx"),
        },
        "https" | "http" => refuse!(
            "a model at a web address needs its checksum. Download the file and name that, or write a configuration \
             with `tasuki init` and set `file` and `sha256` in it. {CAMERA_ADVICE}"
        ),
        _ => refuse!("an address is taken for a model only if it starts with hf://. {CAMERA_ADVICE}"),
    }
}

/// Only a plain file is looked into, since a configuration may come through a pipe, which can be read only once.
fn first_bytes(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    if path.is_file() {
        std::fs::File::open(path).and_then(|file| file.take(16).read_to_end(&mut bytes)).ok();
    }
    bytes
}

/// Every ONNX file starts with the tag of its IR version, which no text does.
fn starts_like_onnx(path: &Path) -> bool {
    first_bytes(path).first() == Some(&8)
}

pub fn has_toml_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Refuses what cannot be a configuration. Reading the file finds any other fault.
pub fn check_configuration(path: &Path) -> Result<()> {
    if has_toml_extension(path) {
        return Ok(());
    }
    if !path.try_exists().unwrap_or(true) {
        return Err(missing(path));
    }
    // Videos and pictures have a zero near their start. Of text, only UTF-16 has, after its byte order mark.
    let start = first_bytes(path);
    let is_binary = start.contains(&0) && encoding_rs::Encoding::for_bom(&start).is_none();
    if is_binary || path.is_dir() {
        refuse!("{} is neither a configuration nor an .onnx or .engine file. {CAMERA_ADVICE}", path.display());
    }
    Ok(())
}

/// Returns the error for something that stands beside other arguments, and is not a model.
pub fn not_among_models(path: &Path) -> Error {
    let shown = path.display();
    if has_toml_extension(path) {
        Error::refusal(format!(
            "{shown} is a configuration, which takes no other beside it and no models. Name it alone, with every model in it"
        ))
    } else if path.exists() {
        Error::refusal(format!("{shown} is not an .onnx or .engine file. {CAMERA_ADVICE}"))
    } else {
        missing(path)
    }
}

fn missing_and_unquoted() -> Error {
    Error::refusal(format!("an argument is not a file that exists. {CAMERA_ADVICE}"))
}

fn missing(path: &Path) -> Error {
    let shown = path.to_string_lossy();
    let is_a_model = Format::of(path).is_some();
    // This may be a camera's address that has lost its scheme, with a password in it.
    if !is_a_model && shown.contains(['@', ':', '=']) {
        return missing_and_unquoted();
    }
    let entries = folder_of(path).read_dir().into_iter().flatten().flatten();
    let neighbours: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let with_extension = format!("{name}.onnx");
    let neighbours = || neighbours.iter().map(String::as_str);
    let meant = neighbours().find(|neighbour| *neighbour == with_extension).or_else(|| nearest(&name, neighbours()));
    Error::refusal(match meant {
        Some(meant) => format!("{shown} does not exist. The nearest is {:?}", path.with_file_name(meant)),
        None if path.extension().is_some() || shown.contains('/') => format!("{shown} does not exist. Check the path"),
        None => format!(
            "{shown} is neither a file nor a model of the catalogue. {}",
            hint(&shown, catalog::entries().iter().map(|entry| entry.name))
        ),
    })
}
