//! Names for the things that come and go while the appliance runs. No number is used twice.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModelId(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CameraId(pub u64);

impl CameraId {
    /// Stands in a task for the other programs that a model serves. It never gives a frame.
    pub const CLIENTS: Self = Self(u64::MAX);
}

/// One loaded engine. A model that is replaced or cut anew keeps its `ModelId`, and gets a new engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EngineId(pub u64);

/// One model on one camera and one device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub model: ModelId,
    pub camera: CameraId,
    pub device: usize,
}

impl TaskId {
    pub fn is_for_clients(self) -> bool {
        self.camera == CameraId::CLIENTS
    }

    /// A model has one rate for all its cameras, and another for its clients.
    pub fn shares_rate_with(self, other: Self) -> bool {
        self.model == other.model && self.is_for_clients() == other.is_for_clients()
    }

    /// Copies run one model on one camera, each on a device of its own. They share its frames and its rate.
    pub fn is_copy_of(self, other: Self) -> bool {
        self.model == other.model && self.camera == other.camera
    }

    /// Such tasks share their buffers, so one's result is finished before the other's begins.
    pub fn shares_engine_with(self, other: Self) -> bool {
        self.model == other.model && self.device == other.device
    }
}
