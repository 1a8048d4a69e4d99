//! A flow's commands that set something on the device. What a device cannot do passes, as in Maestro, and the result says so.

use std::{collections::BTreeMap, time::Duration};

use tapproof_driver::{Control, Primitive};
use tapproof_plan::{Action, Launch, Orientation, Step, StepKind, flow::Mode};
use tapproof_types::error::{Code, Error};

use super::number;
use crate::run::{Ended, Run, act::Failure, touch::Touch};

/// What a flow has done that its later commands ask about.
#[derive(Default)]
pub(in crate::run) struct FlowState {
    /// No device is asked, so each mode is taken to be off until the flow sets it.
    modes: BTreeMap<Mode, bool>,
    pub(super) screenshots: BTreeMap<String, Vec<u8>>,
}

impl Run<'_> {
    /// `step` is `written` with its values filled in.
    pub(in crate::run) async fn flow_step(
        &mut self,
        index: usize,
        written: &Step,
        mut step: Step,
    ) -> Result<Ended, Error> {
        self.set_flow_timeout(written)?;
        // The interpreter forgives what is optional.
        step.optional = false;
        match &mut step.action {
            Action::LaunchApp(launch) => self.leave_out_unsupported(launch),
            Action::SetDarkMode { enabled } => _ = self.task.flow.modes.insert(Mode::Dark, *enabled),
            Action::SetAirplaneMode { enabled } => _ = self.task.flow.modes.insert(Mode::Airplane, *enabled),
            _ => {}
        }
        let is_launch = matches!(step.action, Action::LaunchApp(_));
        let is_setting = !is_launch && step.action.traits().kind == StepKind::Setting;
        let ended = match self.require(step.action.needs()) {
            Ok(()) => self.perform_step(index, written, &step).await,
            Err(error) => Err(error),
        };
        match ended {
            Err(error) if is_setting && error.code == Code::UnsupportedAction => {
                Ok(Ended::Done(self.do_nothing(&error.message)))
            }
            ended => ended,
        }
    }

    fn leave_out_unsupported(&mut self, launch: &mut Launch) {
        if let Some(error) =
            self.require(["launch_app.permissions".to_owned()]).err().filter(|_| !launch.permissions.is_empty())
        {
            launch.permissions.clear();
            self.limitation(&format!("no permission was set at the launch: {error}"));
        }
    }

    pub(super) fn do_nothing(&mut self, why: &str) -> String {
        let command = self.cursor.current().map(|(_, run)| run.step.to_string()).unwrap_or_default();
        self.limitation(&format!("`{command}` did nothing: {why}"));
        format!("it did nothing: {why}")
    }

    pub(super) async fn toggle(&mut self, mode: Mode) -> Result<String, Failure> {
        let enabled = !self.is_in(mode);
        self.task.flow.modes.insert(mode, enabled);
        let control = match mode {
            Mode::Dark => Control::SetDarkMode { enabled },
            Mode::Airplane => Control::SetAirplaneMode { enabled },
        };
        let verb = format!("turn {mode} mode {}", if enabled { "on" } else { "off" });
        Ok(self.act_blind(&Touch::new(verb, Primitive::Control(control))).await?)
    }

    pub(super) fn assert_dark(&mut self, is_dark: bool) -> Result<String, Error> {
        let is_on = self.is_in(Mode::Dark);
        let state = format!("dark mode is {}", if is_on { "enabled" } else { "disabled" });
        if is_on == is_dark { Ok(state) } else { Err(Error::new(Code::VerificationFailed, state)) }
    }

    fn is_in(&mut self, mode: Mode) -> bool {
        self.task.flow.modes.get(&mode).copied().unwrap_or_else(|| {
            self.limitation(&format!("{mode} mode was taken to be off at the start, and was not read from the device"));
            false
        })
    }

    pub(super) async fn turn(&mut self, name: &str) -> Result<String, Failure> {
        let orientation = match name.to_lowercase().replace('_', "").as_str() {
            "portrait" => Orientation::Portrait,
            "landscapeleft" | "landscaperight" => Orientation::Landscape,
            "upsidedown" => return Ok(self.do_nothing("no device is turned upside down")),
            _ => return Err(Error::new(Code::FlowError, format!("Unknown orientation: {name}")).into()),
        };
        Ok(self
            .act_blind(&Touch::new(format!("turn to {orientation}"), Primitive::SetOrientation { orientation }))
            .await?)
    }

    /// In straight lines, with a position each second.
    pub(super) async fn travel(&mut self, points: &[[String; 2]], metres_a_second: f64) -> Result<String, Failure> {
        let (mut last, mut done) = (None::<(f64, f64)>, String::new());
        for [latitude, longitude] in points {
            let to: (f64, f64) = (number(latitude, "a latitude")?, number(longitude, "a longitude")?);
            let from = last.replace(to).unwrap_or(to);
            let (north, east) = (to.0 - from.0, to.1 - from.1);
            let seconds = north.hypot(east * from.0.to_radians().cos()) * METRES_A_DEGREE / metres_a_second;
            let stops = seconds.ceil().max(1.0);
            for stop in 1..=stops as u32 {
                let pause = Duration::try_from_secs_f64(seconds / stops).unwrap_or_default();
                self.stop_signal.unless(tokio::time::sleep(pause)).await?;
                let share = f64::from(stop) / stops;
                let (latitude, longitude) = (from.0 + north * share, from.1 + east * share);
                let verb = format!("set the location to {latitude}, {longitude}");
                done = self.act_blind(&Touch::new(verb, Primitive::SetLocation { latitude, longitude })).await?;
            }
        }
        Ok(done)
    }
}

const METRES_A_DEGREE: f64 = 111_195.0;
