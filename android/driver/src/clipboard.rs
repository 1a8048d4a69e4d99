//! Setting the clipboard, and putting back what it held. That text may be anyone's secret, so it is kept only in
//! memory; the device keeps a mark by which a later driver knows to empty it.

use tapproof_driver::Undelivered;
use tapproof_types::error::Error;

use crate::{device::Device, route::Route, shell::unconfirmed, undo::on_tidy};

#[derive(Default)]
pub(crate) struct Clipboard {
    earlier: Option<String>,
}

impl Clipboard {
    pub(crate) async fn set(&mut self, device: &Device, route: &mut Route, text: &str) -> Result<(), Undelivered> {
        let helper = route.helper_for(device, "the clipboard").await.map_err(Undelivered::NotSent)?;
        if self.earlier.is_none() {
            device.shell.query(&on_tidy("clipboard", &format!("'echo {MARK}'"))).await.map_err(Undelivered::NotSent)?;
            self.earlier = Some(helper.clipboard(device.user).await.map_err(Undelivered::NotSent)?);
        }
        match helper.set_clipboard(device.user, text).await? == text {
            true => Ok(()),
            false => Err(unconfirmed("the clipboard does not hold the text that it was given")),
        }
    }

    /// `undone` is what the device printed as it was tidied.
    pub(crate) async fn restore(&mut self, device: &Device, route: &mut Route, undone: &str) -> Result<(), Error> {
        if (self.earlier.is_some() || undone.contains(MARK))
            && let Some(helper) = route.helper(device).await?
        {
            let earlier = self.earlier.as_deref().unwrap_or_default();
            helper.set_clipboard(device.user, earlier).await.map_err(Undelivered::into_error)?;
        }
        self.earlier = None;
        Ok(())
    }
}

const MARK: &str = "@tapproof-clipboard";
