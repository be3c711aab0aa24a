//! The trial of thinning: from a YOLOv8's output on the device to its candidates in RAM.

use std::sync::Arc;

use super::{TrialOutcome, Way, race};
use crate::backend::MemoryKind;
use crate::backend::cuda::{DeviceBuffer, Gpu, PinnedBuffer, Readback, Stream};
use crate::error::Result;
use crate::vision::{Element, ScoreTable, Tensor, TensorInfo};

const ROWS: usize = 8400;
const COLUMNS: usize = 84;
const FIRST_SCORE: usize = 4;

pub fn try_thinning(gpu: &'static Gpu) -> Result<TrialOutcome> {
    let info = TensorInfo { name: "scores".into(), shape: vec![1, COLUMNS, ROWS], element: Element::F32 };
    let ledger = Arc::default();
    let mut staging = PinnedBuffer::new(gpu, info.bytes(), &ledger)?;
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<[u8; 4]> = (0..ROWS * COLUMNS).map(|_| random.f32().to_ne_bytes()).collect();
    staging.contents().copy_from_slice(bytes.as_flattened());
    let output = DeviceBuffer::new(gpu, info.bytes(), &ledger, MemoryKind::Buffers)?;
    let mut readback = Readback::new(gpu, vec![info.clone()], true, &ledger)?;
    let stream = Stream::new(gpu, false)?;
    // SAFETY: the two have one size, and are held until the wait.
    stream.finish(unsafe { stream.upload(&staging, output.address(), info.bytes()) })?;

    // With scores spread evenly, these floors keep from 70 to 200 rows.
    let floor_in = |round: usize| 0.9999 - 0.00002 * round as f32;
    let work = |(readback, found): &mut (&mut Readback, Vec<f32>), way, round| {
        let floor = floor_in(round);
        let table = ScoreTable {
            output: 0,
            rows: ROWS,
            row_step: 1,
            column_step: ROWS,
            score_columns: FIRST_SCORE..COLUMNS,
            floor,
        };
        let tables = Vec::from_iter((way == Way::Fast).then_some(table));
        let sources = [output.address()];
        // SAFETY: the address is the output's, which outlives the stream.
        let finish = stream.finish(unsafe { readback.queue(&stream, &sources, &tables) })?;
        *found = candidates(&finish()?()[0], floor);
        Ok(())
    };
    race(&stream, &mut (&mut readback, Vec::new()), work, |(_, found)| Ok(std::mem::take(found)))
}

/// The index and the values of each row that has a score of at least `floor`.
fn candidates(table: &Tensor, floor: f32) -> Vec<f32> {
    // Rows are compared with some tolerance, which one index in 8400 would be within.
    let digits = |row: usize| [(row / 100) as f32, (row % 100) as f32];
    if let Some(rows) = &table.kept_rows {
        let with_index = |(row, values): (&u32, &[f32])| [&digits(*row as usize), values].concat();
        return rows.iter().zip(table.values.chunks(COLUMNS)).flat_map(with_index).collect();
    }
    let mut is_kept = vec![false; ROWS];
    for scores in table.values.chunks(ROWS).skip(FIRST_SCORE) {
        for (is_kept, score) in is_kept.iter_mut().zip(scores) {
            *is_kept |= *score >= floor;
        }
    }
    let row = |row: usize| digits(row).into_iter().chain(table.values[row..].iter().step_by(ROWS).copied());
    (0..ROWS).filter(|row| is_kept[*row]).flat_map(row).collect()
}
