//! Generated scenes, whose true counts are known.
//!
//! An [`Object`] follows a route, a [`Scene`] films its objects as a detector would see them, and an [`Outcome`] is
//! what the counter made of those boxes. [`sweep`] runs a test for every combination of its parameters.

mod crossings;
mod doubts;
mod following;
mod hidden;
mod labels;
mod lent_time;
mod newcomers;
mod object;
mod outages;
mod outcome;
mod plane;
mod positions;
mod random;
mod rate;
mod regions;
mod reloads;
mod scene;
mod sweep;
mod tracks;
mod zones;

use super::*;
use crate::vision::Detection;
use crate::vision::findings::Class;
use object::*;
use outcome::*;
use plane::*;
use scene::*;
use sweep::*;

const RATES: [f64; 5] = [1.0, 2.0, 5.0, 10.0, 30.0];
/// These rates show a stop or a turn that takes about a second.
const RATES_FROM_2: [f64; 4] = [2.0, 5.0, 10.0, 30.0];
