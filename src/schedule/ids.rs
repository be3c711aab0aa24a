//! Names for the things that come and go while the appliance runs. No number is used twice.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModelId(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CameraId(pub u64);

/// What a task works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TaskInput {
    /// The camera's frames.
    Camera(CameraId),
    /// The boxes that another model finds on the camera.
    Crops(CameraId),
    /// Requests from other programs.
    Clients,
}

impl Default for TaskInput {
    fn default() -> Self {
        Self::Camera(CameraId::default())
    }
}

impl TaskInput {
    pub fn camera(self) -> Option<CameraId> {
        match self {
            Self::Camera(camera) | Self::Crops(camera) => Some(camera),
            Self::Clients => None,
        }
    }

    /// Crops and requests wait in a queue and come at no rate of their own, so their task's `fps` is a budget.
    pub fn is_queue(self) -> bool {
        !matches!(self, Self::Camera(_))
    }
}

/// One loaded engine. A model that is replaced or cut anew keeps its `ModelId`, and gets a new engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EngineId(pub u64);

/// One model on one input and one device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub model: ModelId,
    pub input: TaskInput,
    pub device: usize,
}

impl TaskId {
    pub fn is_for_clients(self) -> bool {
        self.input == TaskInput::Clients
    }

    /// Copies run one model on one camera, each on a device of its own. They share its frames and its rate.
    pub fn is_copy_of(self, other: Self) -> bool {
        self.model == other.model && self.input == other.input
    }

    /// Such tasks share their buffers, so one's item is finished before the other's begins.
    pub fn shares_engine_with(self, other: Self) -> bool {
        self.model == other.model && self.device == other.device
    }
}
