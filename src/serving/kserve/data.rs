//! Reads a tensor's `data`, flat or nested, straight into its bytes. A tree of JSON values would
//! take ten times the memory.

use std::fmt;

use half::f16;
use serde::de::{DeserializeSeed, Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::datatype;
use crate::error::{Context, Result, refuse};
use crate::vision::{Element, TensorInfo};

pub fn to_bytes(data: &RawValue, info: &TensorInfo) -> Result<Vec<u8>> {
    let mut values = Values { info, bytes: Vec::new() };
    (&mut values).deserialize(data).or_refuse("its `data` is wrong")?;
    if values.bytes.len() != info.bytes() {
        let count = values.bytes.len() / info.element.size();
        refuse!("its `data` has {count} values, and its shape needs {}", info.elements());
    }
    Ok(values.bytes)
}

struct Values<'a> {
    info: &'a TensorInfo,
    bytes: Vec<u8>,
}

impl Values<'_> {
    /// `None` is a value that the type cannot hold.
    fn push<E: Error>(&mut self, bytes: Option<impl AsRef<[u8]>>, value: impl fmt::Display) -> Result<(), E> {
        let Some(bytes) = bytes else {
            return Err(E::custom(format!("{value} is no {}", datatype::name(self.info.element))));
        };
        if self.bytes.len() == self.info.bytes() {
            return Err(E::custom(format!(
                "there are more than the {} values that its shape needs",
                self.info.elements()
            )));
        }
        self.bytes.extend_from_slice(bytes.as_ref());
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Values<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Values<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} values", datatype::name(self.info.element))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<(), E> {
        self.push((self.info.element == Element::Bool).then_some([u8::from(flag)]), flag)
    }

    fn visit_u64<E: Error>(self, integer: u64) -> Result<(), E> {
        match i64::try_from(integer) {
            Ok(integer) => self.visit_i64(integer),
            Err(_) => self.visit_f64(integer as f64),
        }
    }

    fn visit_i64<E: Error>(self, integer: i64) -> Result<(), E> {
        match self.info.element {
            Element::F32 | Element::F16 => self.visit_f64(integer as f64),
            Element::Bool => {
                self.push(u8::try_from(integer).ok().filter(|flag| *flag <= 1).map(|flag| [flag]), integer)
            }
            Element::U8 => self.push(u8::try_from(integer).ok().map(u8::to_le_bytes), integer),
            Element::I8 => self.push(i8::try_from(integer).ok().map(i8::to_le_bytes), integer),
            Element::I32 => self.push(i32::try_from(integer).ok().map(i32::to_le_bytes), integer),
            Element::I64 => self.push(Some(integer.to_le_bytes()), integer),
        }
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        /// From here on, not every whole number is an `f64`.
        const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        match self.info.element {
            Element::F32 => {
                self.push(Some(number as f32).filter(|value| value.is_finite()).map(f32::to_le_bytes), number)
            }
            Element::F16 => {
                self.push(Some(f16::from_f64(number)).filter(|value| value.is_finite()).map(f16::to_le_bytes), number)
            }
            _ if number.fract() == 0.0 && number.abs() < EXACT => self.visit_i64(number as i64),
            _ => self.push(None::<[u8; 0]>, number),
        }
    }
}
