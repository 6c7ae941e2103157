//! Why a task stopped early.

use crate::task::Failure;

pub type Result<T, E = TaskError> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum TaskError {
    /// The recipe or its source is at fault. This is the task's outcome.
    Failed(Failure),
    /// Our own trouble. The task goes back to the queue.
    Trouble(anyhow::Error),
}

impl TaskError {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(message))
    }

    /// For a caller that treats both kinds alike.
    pub fn into_anyhow(self) -> anyhow::Error {
        match self {
            Self::Failed(failure) => anyhow::anyhow!(failure),
            Self::Trouble(error) => error,
        }
    }
}

impl From<Failure> for TaskError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl<E: Into<anyhow::Error>> From<E> for TaskError {
    fn from(error: E) -> Self {
        Self::Trouble(error.into())
    }
}
