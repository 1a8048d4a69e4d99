//! `capture`: reading a value off the screen.

use tapproof_protocol::event::Fact;
use tapproof_screen::{
    act::{Use, capture},
    selector::{Pattern, Selector, Target},
    text::quote,
};
use tapproof_types::error::{Code, Error};

use super::{
    Run,
    act::{Failure, Obstacle, aim},
    read::LiveScreen,
};

impl Run<'_> {
    pub(super) async fn capture(
        &mut self,
        selector: &Selector,
        name: &str,
        pattern: Option<&str>,
    ) -> Result<String, Failure> {
        let target = Target::from(selector.clone());
        pattern.map(Pattern::compile).transpose().map_err(|why| Error::new(Code::InvalidRequest, why))?;
        let read = |live: &LiveScreen| {
            let (index, tree) = (aim(live, &target, Use::See)?.element.unwrap_or_default(), live.masked_tree());
            let value = capture::value(&tree, index, pattern).map_err(|why| {
                Obstacle::Other(Error::new(Code::ElementNotReady, format!("{} {why}", tree.describe(index))))
            })?;
            Ok((value, std::iter::once(index).chain(tree.descendants(index)).any(|at| tree.get(at).is_from_pixels())))
        };
        let ((value, is_drawn), _) = self.await_seen(read).await?;
        self.keep()?;
        if is_drawn {
            self.limitation(&format!("{name} was captured from text read from pixels, which can be misread"));
        }
        self.record(Fact::Captured { name: name.to_owned(), value: value.clone() });
        Ok(format!("captured {} as {name}", quote(&value)))
    }
}
