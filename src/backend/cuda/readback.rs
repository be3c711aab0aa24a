//! Brings a model's outputs back from the device. Of a score table only the rows that matter come,
//! and the slow read of page-locked memory is left to whoever wants the result.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{DeviceBuffer, Gpu, PinnedBuffer, Stream};
use crate::backend::{Ledger, MemoryKind};
use crate::error::Result;
use crate::vision::{Element, ScoreTable, Tensor, TensorInfo};

/// For the kept rows of all of a model's tables: 578 rows of a YOLOv8. If more are kept, as in a
/// dense crowd, the whole table is fetched after all.
pub const THINNED_BYTES: usize = 192 << 10;
/// Outputs up to this size are copied out at once, which is quicker than it is to lend their buffers.
const SMALL_BYTES: usize = 16 << 10;
const WORD: usize = size_of::<u32>();

/// The argument of the kernel `thin`. `kernels.cu` has the same struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Thinning {
    pub rows: i32,
    columns: i32,
    row_step: i32,
    column_step: i32,
    score_columns: [i32; 2],
    floor: f32,
    element_size: i32,
    capacity: i32,
}

/// One table's part of the buffer for kept rows: their count, then each one's index and values.
#[derive(Clone, Copy)]
struct Section {
    output: usize,
    offset: usize,
    thinning: Thinning,
}

impl Section {
    /// `None` if the table is not worth thinning into `bytes`, or is not this tensor's.
    fn new(table: &ScoreTable, info: &TensorInfo, offset: usize, bytes: usize) -> Option<Self> {
        let columns = info.elements().checked_div(table.rows).filter(|columns| *columns > 0)?;
        let last =
            (table.rows - 1).checked_mul(table.row_step)?.checked_add((columns - 1).checked_mul(table.column_step)?)?;
        let is_sound = last < info.elements() && table.score_columns.end <= columns && info.bytes() < i32::MAX as usize;
        let capacity = bytes.saturating_sub(WORD) / ((1 + columns) * WORD);
        let pays = matches!(info.element, Element::F32 | Element::F16) && info.bytes() > 2 * bytes && capacity > 0;
        let thinning = Thinning {
            rows: table.rows as i32,
            columns: columns as i32,
            row_step: table.row_step as i32,
            column_step: table.column_step as i32,
            score_columns: [table.score_columns.start as i32, table.score_columns.end as i32],
            floor: table.floor,
            element_size: info.element.size() as i32,
            capacity: capacity as i32,
        };
        (is_sound && pays).then_some(Self { output: table.output, offset, thinning })
    }

    fn row_bytes(&self) -> usize {
        (1 + self.thinning.columns as usize) * WORD
    }

    fn count(&self, kept: &[u8]) -> usize {
        kept[self.offset..].first_chunk().map_or(0, |count| u32::from_ne_bytes(*count) as usize)
    }
}

/// Page-locked memory for one result.
struct HostBuffers {
    /// By output.
    whole: Vec<PinnedBuffer>,
    kept: PinnedBuffer,
}

/// An output in ordinary memory, as the device wrote it.
enum CopiedOutput {
    Whole(Vec<u8>),
    Rows { bytes: Vec<u8>, row_bytes: usize },
}

impl HostBuffers {
    /// One straight copy each: reading uncached memory value by value is many times slower.
    fn copy_out(&mut self, sections: &[Section]) -> Vec<CopiedOutput> {
        let kept = self.kept.contents();
        let raw = |(output, whole): (usize, &mut PinnedBuffer)| match sections
            .iter()
            .find(|section| section.output == output)
        {
            Some(section) => {
                let bytes = kept[section.offset + WORD..][..section.count(kept) * section.row_bytes()].to_vec();
                CopiedOutput::Rows { bytes, row_bytes: section.row_bytes() }
            }
            None => CopiedOutput::Whole(whole.contents().to_vec()),
        };
        self.whole.iter_mut().enumerate().map(raw).collect()
    }
}

impl CopiedOutput {
    fn into_tensor(self, info: &TensorInfo) -> Tensor {
        let mut tensor = Tensor::empty(info.clone());
        match self {
            Self::Whole(bytes) => tensor.read_bytes(&bytes),
            Self::Rows { bytes, row_bytes } => {
                // They are in the order in which the GPU's threads got to them.
                let mut rows: Vec<&[[u8; WORD]]> = bytes.chunks_exact(row_bytes).map(|row| row.as_chunks().0).collect();
                rows.sort_by_key(|row| u32::from_ne_bytes(row[0]));
                tensor.kept_rows = Some(rows.iter().map(|row| u32::from_ne_bytes(row[0])).collect());
                tensor.values = rows.iter().flat_map(|row| &row[1..]).map(|value| f32::from_ne_bytes(*value)).collect();
            }
        }
        tensor
    }
}

/// Buffers that go back to their `Readback` when they are dropped, read or not.
struct LentBuffers {
    buffers: Option<HostBuffers>,
    spare: Arc<Mutex<Option<HostBuffers>>>,
}

impl Drop for LentBuffers {
    fn drop(&mut self) {
        *self.spare.lock() = self.buffers.take();
    }
}

/// Reads one result's outputs, on any thread and at any time.
pub type Arrived = Box<dyn FnOnce() -> Vec<Tensor> + Send>;

/// Whoever queues its work must wait for that before dropping it.
pub struct Readback {
    outputs: Arc<[TensorInfo]>,
    buffers: HostBuffers,
    /// These take the place of buffers that are lent. While both sets are in use, results are copied out instead.
    spare: Arc<Mutex<Option<HostBuffers>>>,
    /// `None` if tables are not thinned.
    kept: Option<DeviceBuffer>,
    /// Of the result that is under way.
    sections: Vec<Section>,
}

impl Readback {
    pub fn new(gpu: &'static Gpu, outputs: Vec<TensorInfo>, thins: bool, ledger: &Arc<Ledger>) -> Result<Self> {
        let bytes: usize = outputs.iter().map(TensorInfo::bytes).sum();
        let kept_bytes = if thins && bytes > 2 * THINNED_BYTES { THINNED_BYTES } else { 0 };
        let allocate = || {
            let whole = outputs.iter().map(|output| PinnedBuffer::new(gpu, output.bytes(), ledger));
            Ok(HostBuffers { whole: whole.collect::<Result<_>>()?, kept: PinnedBuffer::new(gpu, kept_bytes, ledger)? })
        };
        Ok(Self {
            buffers: allocate()?,
            spare: Arc::new(Mutex::new((bytes > SMALL_BYTES).then(allocate).transpose()?)),
            kept: (kept_bytes > 0)
                .then(|| DeviceBuffer::new(gpu, kept_bytes, ledger, MemoryKind::Buffers))
                .transpose()?,
            outputs: outputs.into(),
            sections: Vec::new(),
        })
    }

    /// Queues the copies, and gives what finishes them once the stream has been waited for.
    ///
    /// # Safety
    /// `sources` must be the addresses of the outputs, which must be left alone, and alive, until
    /// the stream has been waited for and the copies finished.
    pub unsafe fn queue<'a>(
        &'a mut self,
        stream: &'a Stream,
        sources: &'a [u64],
        tables: &[ScoreTable],
    ) -> Result<impl FnOnce() -> Result<Arrived> + use<'a>> {
        self.share_out(tables);
        // SAFETY: each section is within both `kept` buffers and its table within its output, each
        // host buffer has its output's size, and the caller vouches for the rest.
        unsafe {
            if let Some(kept) = &self.kept
                && !self.sections.is_empty()
            {
                for section in &self.sections {
                    stream.thin(&section.thinning, sources[section.output], kept.address() + section.offset as u64)?;
                }
                stream.download(kept.address(), &mut self.buffers.kept, kept.bytes())?;
            }
            for (output, whole) in self.buffers.whole.iter_mut().enumerate() {
                if self.sections.iter().all(|section| section.output != output) {
                    stream.download(sources[output], whole, whole.bytes())?;
                }
            }
        }
        Ok(move || {
            for section in std::mem::take(&mut self.sections) {
                if section.count(self.buffers.kept.contents()) <= section.thinning.capacity as usize {
                    self.sections.push(section);
                    continue;
                }
                let whole = &mut self.buffers.whole[section.output];
                // SAFETY: as above.
                stream.finish(unsafe { stream.download(sources[section.output], whole, whole.bytes()) })?;
            }
            Ok(self.hand_over())
        })
    }

    /// Gives each table a part of the room for kept rows, by its size.
    fn share_out(&mut self, tables: &[ScoreTable]) {
        self.sections.clear();
        if self.kept.is_none() {
            return;
        }
        let is_alone = |table: &&ScoreTable| tables.iter().filter(|other| other.output == table.output).count() == 1;
        let tables = tables.iter().filter(is_alone).filter_map(|table| Some((table, self.outputs.get(table.output)?)));
        let total: usize = tables.clone().map(|(_, info)| info.elements()).sum();
        let mut offset = 0;
        for (table, info) in tables {
            let bytes = THINNED_BYTES / WORD * info.elements() / total.max(1) * WORD;
            self.sections.extend(Section::new(table, info, offset, bytes));
            offset += bytes;
        }
    }

    fn hand_over(&mut self) -> Arrived {
        let outputs = self.outputs.clone();
        let sections = std::mem::take(&mut self.sections);
        let tensors = move |copied: Vec<CopiedOutput>| {
            copied.into_iter().zip(&*outputs).map(|(raw, info)| raw.into_tensor(info)).collect()
        };
        let Some(spare) = self.spare.lock().take() else {
            let copied = self.buffers.copy_out(&sections);
            return Box::new(move || tensors(copied));
        };
        let mut lent =
            LentBuffers { buffers: Some(std::mem::replace(&mut self.buffers, spare)), spare: self.spare.clone() };
        Box::new(move || {
            let copied = lent.buffers.as_mut().map(|buffers| buffers.copy_out(&sections)).unwrap_or_default();
            drop(lent);
            tensors(copied)
        })
    }
}
