//! Frames on one GPU. Each gets there once, for all models and crops, in a block that is used again
//! when the last of them has let go of the frame.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::thumbnails::ThumbnailBuffers;
use super::{DeviceBuffer, Gpu, PinnedBuffer, Stream};
use crate::backend::{Ledger, MemoryKind};
use crate::error::Result;
use crate::vision::{DevicePixels, Frame, Thumbnail, ThumbnailSampling};

/// A camera has one frame waiting, one arriving, and one with each model. Its blocks come this many
/// at a time, so that a running appliance does not allocate.
const BLOCKS_AT_A_TIME: usize = 4;
/// A spare block is freed after this long, and so are the oldest beyond that many bytes.
const MAX_SPARE: Duration = Duration::from_secs(30);
const MAX_SPARE_BYTES: usize = 256 << 20;

enum Block {
    /// Host memory that the GPU reads where it is, at this address.
    Mapped(PinnedBuffer, u64),
    OnDevice(DeviceBuffer),
}

impl Block {
    fn address(&self) -> u64 {
        match self {
            Self::Mapped(_, address) => *address,
            Self::OnDevice(buffer) => buffer.address(),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Mapped(buffer, _) => buffer.bytes(),
            Self::OnDevice(buffer) => buffer.bytes(),
        }
    }
}

/// A block that is at most twice as large as needed.
fn suits(room: usize, bytes: usize) -> bool {
    (bytes..=2 * bytes).contains(&room)
}

#[derive(Default)]
struct FramePool {
    /// The longest unused first.
    spare: VecDeque<(Block, Instant)>,
    /// The sizes of the blocks that frames hold.
    lent: Vec<usize>,
}

/// The fields drop in this order: the stream waits for its work, and only then does memory go.
struct Copier {
    stream: Stream,
    staging: Option<PinnedBuffer>,
    thumbnail: Option<ThumbnailBuffers>,
}

pub struct Frames {
    gpu: &'static Gpu,
    ledger: Arc<Ledger>,
    is_mapped: AtomicBool,
    has_warned_of_thumbnails: AtomicBool,
    copier: Mutex<Copier>,
    pool: Mutex<FramePool>,
}

/// One frame's pixels in a block.
pub struct Resident {
    frames: Arc<Frames>,
    /// `None` only while it is dropped.
    block: Option<Block>,
    bytes: usize,
    in_ram: OnceLock<Vec<u8>>,
}

impl Frames {
    pub fn new(gpu: &'static Gpu, ledger: Arc<Ledger>) -> Result<Arc<Self>> {
        let copier = Mutex::new(Copier { stream: Stream::new(gpu, false)?, staging: None, thumbnail: None });
        Ok(Arc::new(Self {
            gpu,
            ledger,
            is_mapped: AtomicBool::new(false),
            has_warned_of_thumbnails: AtomicBool::new(false),
            copier,
            pool: Mutex::default(),
        }))
    }

    /// With `is_mapped`, later frames from RAM are not uploaded, but put where the GPU can read them.
    pub fn set_mapped(&self, is_mapped: bool) {
        self.is_mapped.store(is_mapped, Ordering::Relaxed);
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// Where the frame's pixels are on the device, for as long as the frame lives. The first call
    /// for a frame, or for any crop of it, brings them there.
    pub fn address_of(self: &Arc<Self>, frame: &Frame) -> Result<u64> {
        frame.address_on(self.gpu.index, |pixels| {
            let mut resident = self.lend(pixels.len(), self.is_mapped.load(Ordering::Relaxed))?;
            match &mut resident.block {
                Some(Block::Mapped(buffer, _)) => buffer.contents()[..pixels.len()].copy_from_slice(pixels),
                _ => self.with_staging(pixels.len(), |stream, staging| {
                    staging.contents()[..pixels.len()].copy_from_slice(pixels);
                    // SAFETY: both have room for the pixels, and are held until the wait.
                    stream.finish(unsafe { stream.upload(staging, resident.address(), pixels.len()) })
                })?,
            }
            Ok(Arc::new(resident))
        })
    }

    /// Pixels that never were in RAM: `queue` puts a copy of `bytes` to the given address on the stream.
    pub fn filled(self: &Arc<Self>, bytes: usize, queue: impl FnOnce(&Stream, u64) -> Result<()>) -> Result<Resident> {
        let resident = self.lend(bytes, false)?;
        let copier = self.copier.lock();
        self.gpu.bind()?;
        copier.stream.finish(queue(&copier.stream, resident.address()))?;
        Ok(resident)
    }

    /// Makes the frame's thumbnail on the device, even if the frame is in RAM too.
    pub fn thumbnail_of(self: &Arc<Self>, frame: &Frame) -> Result<Thumbnail> {
        let address = self.address_of(frame)?;
        // SAFETY: the sampling and the address are both this frame's.
        unsafe { self.thumbnail_at(address, &ThumbnailSampling::of(frame)) }
    }

    /// It runs on the stream of the copies, which no turn waits for.
    ///
    /// # Safety
    /// `sampling` must be for the frame at that address, which must live until this returns.
    unsafe fn thumbnail_at(&self, address: u64, sampling: &ThumbnailSampling) -> Result<Thumbnail> {
        let Copier { stream, thumbnail, .. } = &mut *self.copier.lock();
        let buffers = match thumbnail {
            Some(buffers) => buffers,
            None => thumbnail.insert(ThumbnailBuffers::new(self.gpu, &self.ledger)?),
        };
        // SAFETY: the caller vouches for the frame.
        unsafe { buffers.make(stream, sampling, address) }
    }

    fn with_staging<T>(&self, bytes: usize, copy: impl FnOnce(&Stream, &mut PinnedBuffer) -> Result<T>) -> Result<T> {
        let Copier { stream, staging, .. } = &mut *self.copier.lock();
        let large_enough = staging.take().filter(|staging| staging.bytes() >= bytes);
        copy(stream, staging.insert(large_enough.map_or_else(|| PinnedBuffer::new(self.gpu, bytes, &self.ledger), Ok)?))
    }

    fn lend(self: &Arc<Self>, bytes: usize, is_mapped: bool) -> Result<Resident> {
        let mut pool = self.pool.lock();
        let is_suitable =
            |block: &Block| suits(block.bytes(), bytes) && matches!(block, Block::Mapped(..)) == is_mapped;
        let found =
            pool.spare.iter().position(|(block, _)| is_suitable(block)).and_then(|index| pool.spare.remove(index));
        let is_one_of_many = pool.lent.iter().any(|lent| suits(*lent, bytes));
        let mut stale = Vec::new();
        while pool.spare.front().is_some_and(|(_, since)| since.elapsed() > MAX_SPARE)
            || pool.spare.iter().map(|(block, _)| block.bytes()).sum::<usize>() > MAX_SPARE_BYTES
        {
            stale.extend(pool.spare.pop_front());
        }
        // Freeing and allocating are slow, and a model's thread takes this lock to give a block back.
        drop(pool);
        drop(stale);
        let block = match found {
            Some((block, _)) => block,
            None => {
                let block = self.allocate(bytes, is_mapped)?;
                let spares = if is_one_of_many { BLOCKS_AT_A_TIME - 1 } else { 0 };
                for spare in (0..spares).map_while(|_| self.allocate(bytes, is_mapped).ok()) {
                    self.pool.lock().spare.push_back((spare, Instant::now()));
                }
                block
            }
        };
        self.pool.lock().lent.push(block.bytes());
        Ok(Resident { frames: self.clone(), block: Some(block), bytes, in_ram: OnceLock::new() })
    }

    fn allocate(&self, bytes: usize, is_mapped: bool) -> Result<Block> {
        if is_mapped {
            PinnedBuffer::mapped(self.gpu, bytes, &self.ledger).map(|(buffer, address)| Block::Mapped(buffer, address))
        } else {
            DeviceBuffer::new(self.gpu, bytes, &self.ledger, MemoryKind::Buffers).map(Block::OnDevice)
        }
    }
}

impl DevicePixels for Resident {
    fn address(&self) -> u64 {
        self.block.as_ref().map_or(0, Block::address)
    }

    fn thumbnail(&self, sampling: &ThumbnailSampling) -> Option<Thumbnail> {
        assert!(sampling.fits_in(self.bytes), "the sampling is another frame's");
        // SAFETY: the sampling reads only bytes of this block, which is held.
        let made = unsafe { self.frames.thumbnail_at(self.address(), sampling) };
        if let Err(error) = &made
            && !self.frames.has_warned_of_thumbnails.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                "an NVMM frame is fetched to RAM, as the GPU could not make its thumbnail: {error}. Results are not \
                 affected. Any more such frames are not logged"
            );
        }
        made.ok()
    }
}

/// Fetches the pixels, the first time that someone wants a picture of them.
impl AsRef<[u8]> for Resident {
    fn as_ref(&self) -> &[u8] {
        self.in_ram.get_or_init(|| {
            let fetched = self.frames.with_staging(self.bytes, |stream, staging| {
                // SAFETY: both have room for the pixels, and are held until the wait.
                stream.finish(unsafe { stream.download(self.address(), staging, self.bytes) })?;
                Ok(staging.contents()[..self.bytes].to_vec())
            });
            fetched.unwrap_or_else(|error| {
                tracing::warn!("a picture is blank, as its frame could not be fetched from the GPU: {error}");
                vec![0; self.bytes]
            })
        })
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        let Some(block) = self.block.take() else { return };
        let mut pool = self.frames.pool.lock();
        if let Some(index) = pool.lent.iter().position(|bytes| *bytes == block.bytes()) {
            pool.lent.swap_remove(index);
        }
        pool.spare.push_back((block, Instant::now()));
    }
}
