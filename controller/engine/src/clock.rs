//! A clock that runs only while the controller is awake, so that closing a laptop causes no timeouts.

use std::time::Duration;

use tokio::time::Instant;

/// The awake time since the engine started.
pub(crate) type Moment = Duration;

/// How often the clock is ticked, and with it everything that waits for time to pass.
pub(crate) const TICK: Duration = Duration::from_secs(1);

pub(crate) struct Clock {
    ticked_at: Instant,
    awake: Moment,
}

impl Clock {
    pub(crate) fn new() -> Self {
        Self { ticked_at: Instant::now(), awake: Moment::ZERO }
    }

    /// A tick that is far overdue means that the process was not running.
    pub(crate) fn now(&self) -> Moment {
        self.awake + self.ticked_at.elapsed().min(2 * TICK)
    }

    pub(crate) fn tick(&mut self) {
        *self = Self { awake: self.now(), ticked_at: Instant::now() };
    }
}

/// Converts a duration for the protocol's `_ms` fields.
pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_hour_asleep_counts_as_a_moment() {
        let mut clock = Clock::new();
        for pause in [TICK, Duration::from_secs(3600), TICK] {
            tokio::time::advance(pause).await;
            clock.tick();
        }
        assert_eq!(clock.now(), 4 * TICK);
    }
}
