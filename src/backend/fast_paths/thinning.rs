//! The trial of thinning: from a table of scores on the device to its candidates in RAM.

use std::sync::Arc;

use half::f16;

use super::{Contest, TableShape, TrialOutcome, Way, race};
use crate::backend::MemoryKind;
use crate::backend::cuda::{Arrived, DeviceBuffer, Gpu, PinnedBuffer, Readback, Stream, THINNED_BYTES};
use crate::error::{Result, fail};
use crate::vision::{ScoreTable, Tensor, TensorInfo};

/// The columns before the scores hold a box.
const BOX_COLUMNS: usize = 4;
/// This many rows have a high score, as in a busy scene, unless they are too wide to fit.
const HIGH_SCORES: usize = 200;
/// High scores are above this, and all others below.
const LOWEST_FLOOR: f32 = 0.5;

struct Thinning<'a> {
    stream: &'a Stream,
    table: ScoreTable,
    columns: usize,
    output: DeviceBuffer,
    readback: Readback,
    arrived: Option<Arrived>,
    fetched: Vec<Tensor>,
    /// The places in `fetched` of the rows that pass.
    passing: Vec<usize>,
}

impl Thinning<'_> {
    /// A thinned table comes row after row, whatever the output's layout.
    fn value(&self, fetched: &Tensor, place: usize, column: usize) -> f32 {
        match fetched.kept_rows {
            Some(_) => fetched.values[place * self.columns + column],
            None => fetched.values[place * self.table.row_step + column * self.table.column_step],
        }
    }
}

impl Contest for Thinning<'_> {
    fn prepare(&mut self, round: usize) -> Result<()> {
        self.table.floor = LOWEST_FLOOR + 0.03 * round as f32;
        Ok(())
    }

    fn in_turn(&mut self, way: Way) -> Result<()> {
        let tables = if way == Way::Fast { std::slice::from_ref(&self.table) } else { &[] };
        let sources = [self.output.address()];
        // SAFETY: the address is the output's, which is held until the copies have finished.
        let finish = self.stream.finish(unsafe { self.readback.queue(self.stream, &sources, tables) })?;
        self.arrived = Some(finish()?);
        Ok(())
    }

    /// Either way, the decoder looks through all the rows that it gets.
    fn after_turn(&mut self, _: Way) -> Result<()> {
        let Some(read) = self.arrived.take() else { fail!("no table has come from the device") };
        self.fetched = read();
        let fetched = &self.fetched[0];
        let ScoreTable { rows, score_columns, floor, .. } = &self.table;
        let mut passes = vec![false; fetched.values.len() / self.columns];
        // The values are read in the order in which they lie in memory, which is the quickest for either way.
        if fetched.kept_rows.is_some() || self.table.column_step == 1 {
            for (passes, row) in passes.iter_mut().zip(fetched.values.chunks(self.columns)) {
                *passes = row[score_columns.clone()].iter().any(|score| score >= floor);
            }
        } else {
            for column in fetched.values.chunks(*rows).skip(score_columns.start) {
                for (passes, score) in passes.iter_mut().zip(column) {
                    *passes |= score >= floor;
                }
            }
        }
        self.passing = (0..passes.len()).filter(|place| passes[*place]).collect();
        Ok(())
    }

    /// Returns the index and the values of each row that passes.
    fn outputs(&mut self) -> Result<Vec<f32>> {
        let fetched = self.fetched.remove(0);
        let mut outputs = Vec::new();
        for place in &self.passing {
            let row = fetched.kept_rows.as_ref().map_or(*place, |rows| rows[*place] as usize);
            // Outputs are compared with some tolerance, which two large indices could be within.
            outputs.extend(row.to_le_bytes().map(f32::from));
            outputs.extend((0..self.columns).map(|column| self.value(&fetched, *place, column)));
        }
        Ok(outputs)
    }
}

pub fn try_thinning(gpu: &'static Gpu, shape: TableShape) -> Result<TrialOutcome> {
    let TableShape { rows, columns, is_row_major, .. } = shape;
    let table = ScoreTable {
        output: 0,
        rows,
        row_step: if is_row_major { columns } else { 1 },
        column_step: if is_row_major { 1 } else { rows },
        score_columns: BOX_COLUMNS.min(columns - 1)..columns,
        floor: LOWEST_FLOOR,
    };
    let extents = if is_row_major { vec![1, rows, columns] } else { vec![1, columns, rows] };
    let info = TensorInfo { name: "scores".into(), shape: extents, element: shape.element() };
    let ledger = Arc::default();
    let mut staging = PinnedBuffer::new(gpu, info.bytes(), &ledger)?;
    staging.contents().copy_from_slice(&random_scores(shape, &table));
    let output = DeviceBuffer::new(gpu, info.bytes(), &ledger, MemoryKind::Buffers)?;
    let stream = Stream::new(gpu, false)?;
    // SAFETY: the two have one size, and are held until the wait.
    stream.finish(unsafe { stream.upload(&staging, output.address(), info.bytes()) })?;
    let mut contest = Thinning {
        stream: &stream,
        table,
        columns,
        output,
        readback: Readback::new(gpu, vec![info], true, &ledger)?,
        arrived: None,
        fetched: Vec::new(),
        passing: Vec::new(),
    };
    race(&stream, &mut contest)
}

/// The bytes of a table in which a few rows have one high score.
fn random_scores(shape: TableShape, table: &ScoreTable) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    // The margin keeps a low score from being rounded up to the floor in FP16.
    let mut scores: Vec<f32> = (0..shape.rows * shape.columns).map(|_| 0.9 * LOWEST_FLOOR * random.f32()).collect();
    let row_bytes = (1 + shape.columns) * size_of::<f32>();
    for _ in 0..HIGH_SCORES.min(THINNED_BYTES / 2 / row_bytes) {
        let row = random.usize(..shape.rows);
        let column = random.usize(table.score_columns.clone());
        scores[row * table.row_step + column * table.column_step] = LOWEST_FLOOR + (1.0 - LOWEST_FLOOR) * random.f32();
    }
    if shape.is_half {
        scores.into_iter().flat_map(|score| f16::from_f32(score).to_ne_bytes()).collect()
    } else {
        bytemuck::cast_slice(&scores).to_vec()
    }
}
