//! Tensors as C has them.

use std::ffi::{c_char, c_int, c_void};

use rust_library::{Input, Tensor, ValueType, Values};

use crate::arguments;
use crate::block::Block;
use crate::call::{Error, Result};

const FLOAT32: c_int = 1;
const INT64: c_int = 2;
const INT32: c_int = 3;
const UINT8: c_int = 4;

/// These limits are beyond any model's. They turn a number that was never set into an error rather than a crash.
const MAX_RANK: usize = 32;
const MAX_TENSORS: usize = 1024;
const MAX_VALUES: usize = 1 << 28;

/// This is `tasuki_tensor_t`.
#[repr(C)]
pub struct CTensor {
    name: *const c_char,
    value_type: c_int,
    rank: usize,
    shape: *const i64,
    data: *const c_void,
    size: usize,
}

/// Copies the caller's tensors. Nothing is read of a tensor's data before its shape and its size agree.
///
/// # Safety
/// Each pointer must be null, or lead to as much as its count says.
pub unsafe fn read_all(tensors: *const CTensor, count: usize) -> Result<Vec<Tensor>> {
    if count > MAX_TENSORS {
        return Err(Error::invalid(format!("`input_count` is {count}, and the limit is {MAX_TENSORS}")));
    }
    // SAFETY: the caller vouches for the array, and for the pointers in it.
    unsafe { arguments::array(tensors, count, "inputs")?.iter().map(|tensor| tensor.read()).collect() }
}

impl CTensor {
    /// # Safety
    /// As for `read_all`.
    unsafe fn read(&self) -> Result<Tensor> {
        // SAFETY: the caller vouches for each pointer.
        unsafe {
            let name = arguments::text(self.name, "name")?;
            let shape = self.read_shape(name)?;
            let values = match self.value_type {
                FLOAT32 => Values::Floats(self.data(name, &shape)?.into()),
                INT64 => Values::Integers(self.data(name, &shape)?.into()),
                INT32 => Values::Integers(self.data::<i32>(name, &shape)?.iter().copied().map(i64::from).collect()),
                UINT8 => Values::Bytes(self.data(name, &shape)?.into()),
                other => return Err(Error::invalid(format!("the tensor {name:?} has the unknown `type` {other}"))),
            };
            Ok(Tensor::new(name, &shape, values))
        }
    }

    /// # Safety
    /// As for `read_all`.
    unsafe fn read_shape(&self, name: &str) -> Result<Vec<usize>> {
        if self.rank > MAX_RANK {
            return Err(Error::invalid(format!("the tensor {name:?} has the `rank` {}", self.rank)));
        }
        // SAFETY: the caller vouches for it.
        let shape = unsafe { arguments::array(self.shape, self.rank, "shape") }?;
        let negative = |_| Error::invalid(format!("the tensor {name:?} has a negative extent in its shape {shape:?}"));
        shape.iter().map(|extent| usize::try_from(*extent).map_err(negative)).collect()
    }

    /// # Safety
    /// As for `read_all`.
    unsafe fn data<T>(&self, name: &str, shape: &[usize]) -> Result<&[T]> {
        let count = shape.iter().fold(1_usize, |count, extent| count.saturating_mul(*extent));
        if count > MAX_VALUES {
            return Err(Error::invalid(format!("the shape {shape:?} of the tensor {name:?} is larger than any input")));
        }
        let needed = count * size_of::<T>();
        if self.size != needed {
            return Err(Error::invalid(format!(
                "the tensor {name:?} has the `size` {}, and its type and its shape {shape:?} need {needed} bytes",
                self.size
            )));
        }
        // SAFETY: the caller vouches for `size` bytes, which is that many values.
        unsafe { arguments::array(self.data.cast(), count, "data") }
    }
}

/// A tensor on its way to the caller.
pub struct Outgoing<'a> {
    name: &'a str,
    shape: &'a [usize],
    value_type: c_int,
    size: usize,
    /// A model's input is only described, and has none.
    data: Option<&'a [u8]>,
}

impl<'a> Outgoing<'a> {
    pub fn of_input(input: &'a Input) -> Self {
        let (value_type, value_size) = match input.value_type {
            ValueType::Float32 | ValueType::Float16 => (FLOAT32, size_of::<f32>()),
            ValueType::Uint8 | ValueType::Bool => (UINT8, size_of::<u8>()),
            ValueType::Int8 | ValueType::Int32 => (INT32, size_of::<i32>()),
            _ => (INT64, size_of::<i64>()),
        };
        let size = input.shape.iter().product::<usize>() * value_size;
        Self { name: &input.name, shape: &input.shape, value_type, size, data: None }
    }

    pub fn of_output(output: &'a Tensor) -> Result<Self> {
        let (value_type, data): (c_int, &[u8]) = match &output.values {
            Values::Floats(floats) => (FLOAT32, bytemuck::cast_slice(floats)),
            Values::Integers(integers) => (INT64, bytemuck::cast_slice(integers)),
            _ => return Err(Error::failed(format!("the output {:?} has a type that C is not given", output.name))),
        };
        Ok(Self { name: &output.name, shape: &output.shape, value_type, size: data.len(), data: Some(data) })
    }

    fn part_sizes(&self) -> [usize; 3] {
        [self.name.len() + 1, self.shape.len() * size_of::<i64>(), self.data.map_or(0, <[u8]>::len)]
    }

    fn write(&self, block: &mut Block) -> CTensor {
        let shape: Vec<i64> = self.shape.iter().map(|extent| *extent as i64).collect();
        CTensor {
            name: block.add_text(self.name),
            value_type: self.value_type,
            rank: shape.len(),
            shape: block.add(&shape),
            data: self.data.map_or(std::ptr::null_mut(), |data| block.add(data)).cast(),
            size: self.size,
        }
    }
}

/// The two places in which a call returns its tensors.
pub struct Destination {
    tensors: *mut *mut CTensor,
    count: *mut usize,
}

impl Destination {
    /// Sets them to NULL and 0, which is what the caller finds after an error.
    ///
    /// # Safety
    /// Each must be null, or writable for as long as this lives.
    pub unsafe fn cleared(tensors: *mut *mut CTensor, count: *mut usize) -> Result<Self> {
        // SAFETY: each is written only if it is not null and is aligned, and the caller vouches for the rest.
        unsafe {
            let has_tensors = arguments::check_pointer(tensors, "the place for the tensors");
            let has_tensors = has_tensors.map(|()| tensors.write(std::ptr::null_mut()));
            let has_count = arguments::check_pointer(count, "the place for their count").map(|()| count.write(0));
            has_tensors.and(has_count).map(|()| Self { tensors, count })
        }
    }

    /// Gives the caller one block, which begins with the array of tensors and has all that they point to.
    pub fn fill(self, tensors: &[Outgoing]) -> Result<()> {
        let array_size = tensors.len() * size_of::<CTensor>();
        let mut block = Block::new([array_size].into_iter().chain(tensors.iter().flat_map(Outgoing::part_sizes)))?;
        let array = block.reserve::<CTensor>(tensors.len());
        // SAFETY: the array has room for every tensor, and `cleared` has checked the two places.
        unsafe {
            for (index, tensor) in tensors.iter().enumerate() {
                array.add(index).write(tensor.write(&mut block));
            }
            self.tensors.write(array);
            self.count.write(tensors.len());
        }
        Ok(())
    }
}
