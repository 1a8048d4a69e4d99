//! What is done to a phone from outside its app, and the notification shade.

use tapproof_driver::Control;
use tapproof_screen::Role;
use tapproof_types::{
    error::{Code, Error},
    geometry::Rect,
    ids::AppId,
};

use super::{State, input::known};
use crate::app::Layout;

#[derive(Clone, Default)]
pub(crate) struct Controls {
    pub(crate) clipboard: String,
    pub(crate) is_dark: bool,
    pub(crate) is_in_airplane_mode: bool,
    pub(crate) is_uninstalled: bool,
    /// The names of the files in its library.
    pub(crate) media: Vec<String>,
    pub(crate) biometric: Option<bool>,
    /// Each with the app that it opens.
    pub(crate) notifications: Vec<(AppId, String)>,
    pub(crate) is_shade_open: bool,
}

impl State {
    pub(super) fn control(&mut self, control: &Control) -> Result<(), Error> {
        let (system, controls) = (&mut self.system.app, &mut self.system.controls);
        match control {
            Control::Uninstall { app } => {
                known(app)?;
                (*system, controls.is_uninstalled, self.system.build) = (None, true, None);
                self.system.permissions.clear();
            }
            // The app's state outlives its process, so `resume` finds it as it was.
            Control::Kill { app } => self.system.at_launcher = known(app).map(|_| true)?,
            // The demo app keeps nothing there.
            Control::ClearKeychain => {}
            Control::SetClipboard { text } => controls.clipboard.clone_from(text),
            Control::SetDarkMode { enabled } => {
                controls.is_dark = *enabled;
                system.iter_mut().for_each(|app| app.dark_mode = *enabled);
            }
            Control::SetAirplaneMode { enabled } => controls.is_in_airplane_mode = *enabled,
            Control::AddMedia { paths } => {
                if let Some(path) = paths.iter().find(|path| !path.is_file()) {
                    return Err(Error::new(Code::ActionFailed, format!("{} is no file", path.display())));
                }
                controls.media.extend(paths.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())));
            }
            Control::Push { app, notification } => {
                let texts = Vec::from_iter(notification.title.iter().chain(&notification.body).map(String::as_str));
                controls.notifications.push((known(app)?.clone(), texts.join("\n")));
            }
            Control::OpenNotifications => (controls.is_shade_open, self.system.at_launcher) = (true, true),
            Control::Biometric { matches } => controls.biometric = Some(*matches),
        }
        Ok(())
    }
}

impl Controls {
    pub(super) fn lay_out_shade(&self, layout: &mut Layout) {
        for (place, (_, text)) in self.notifications.iter().enumerate() {
            let bounds = Rect::new(20, 160 + 80 * place as i32, 350, 72);
            layout.add(Role::Button, &format!("{NOTIFICATION}{place}"), text, bounds);
        }
    }

    /// Takes the notification that has this id out of the shade, and gives its app.
    pub(super) fn take_notification(&mut self, id: &str) -> Option<AppId> {
        let place = id.strip_prefix(NOTIFICATION)?.parse().ok()?;
        (place < self.notifications.len()).then(|| self.notifications.remove(place).0)
    }
}

const NOTIFICATION: &str = "notification.";
