//! The ways in which a camera that still sends frames can fail to show its scene.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Impairment {
    Frozen,
    Covered,
    Moved,
}

impl Impairment {
    pub const ALL: [Self; 3] = [Self::Frozen, Self::Covered, Self::Moved];

    pub fn name(self) -> &'static str {
        match self {
            Self::Frozen => "frozen",
            Self::Covered => "covered",
            Self::Moved => "moved",
        }
    }
}
