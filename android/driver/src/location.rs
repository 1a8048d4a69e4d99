//! The device's location, through mock providers. A listener that starts later is not given an earlier fix, so the
//! fix is repeated every second, as a receiver's would be.

use tapproof_driver::Undelivered;
use tapproof_types::error::Error;

use crate::{
    shell::{FOLDER, Shell, quote},
    standing::Standing,
    undo::on_tidy,
};

#[derive(Default)]
pub(crate) struct Location {
    repeater: Option<Standing>,
}

impl Location {
    pub(crate) async fn set(&mut self, shell: &Shell, latitude: f64, longitude: f64) -> Result<(), Undelivered> {
        let (mock, switch) = ("appops set 2000 android:mock_location", "cmd location set-location-enabled");
        let remove = each_provider(&["remove-test-provider $name"]);
        let steps = [
            on_tidy("location", &quote(&format!("rm -f {FOLDER}/fix; {remove}; {mock} default"))),
            on_tidy("location switch", &format!("\"{switch} $(cmd location is-location-enabled)\"")),
            format!("{switch} true && {mock} allow"),
            format!("fix={latitude},{longitude} && echo $fix >{FOLDER}/fix.new && mv {FOLDER}/fix.new {FOLDER}/fix"),
            each_provider(&["add-test-provider $name", "set-test-provider-enabled $name true", FIX]),
        ];
        shell.run(&steps.join(" && ")).await?.accepted("set the location")?;
        self.repeat(shell).await.map_err(Undelivered::Unknown)
    }

    /// Takes up the repeating again if adb has lost the device meanwhile.
    pub(crate) async fn keep_up(&mut self, shell: &Shell) -> Result<(), Error> {
        if self.repeater.is_some() { self.repeat(shell).await } else { Ok(()) }
    }

    async fn repeat(&mut self, shell: &Shell) -> Result<(), Error> {
        if !self.repeater.as_ref().is_some_and(Standing::is_running) {
            let script = format!("while sleep 1 && read fix <{FOLDER}/fix; do {}; done", each_provider(&[FIX]));
            self.repeater = Some(Standing::start(shell, &script).await.map_err(Undelivered::into_error)?);
        }
        Ok(())
    }
}

fn each_provider(commands: &[&str]) -> String {
    let commands: Vec<String> = commands.iter().map(|command| format!("cmd location providers {command}")).collect();
    format!("for name in gps network fused; do {}; done", commands.join("; "))
}

pub(crate) const LOCATION_API: u32 = 31;
const FIX: &str = "set-test-provider-location $name --location $fix --accuracy 5";
