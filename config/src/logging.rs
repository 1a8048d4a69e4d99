//! Sends `tracing` events to a file in the home, and to stderr if asked.

use std::{
    io,
    io::{IsTerminal, Write},
    sync::Mutex,
};

use serde::{Deserialize, Deserializer, de::Error as _};
use tapproof_os::files::create_private_folder;
use tapproof_types::url_password::hide_passwords;
use tracing_subscriber::{
    EnvFilter, Layer, Registry, filter::LevelFilter, fmt::MakeWriter, layer::SubscriberExt, util::SubscriberInitExt,
};

use crate::{ConfigError, Home, rotation::RotatingFile};

/// The `[log]` section: `settings.section::<LogOptions>("log")?.with_stderr(true)`.
#[derive(Clone, Debug, Deserialize)]
pub struct LogOptions {
    #[serde(deserialize_with = "filter")]
    level: String,
    format: Format,
    max_file_bytes: u64,
    keep_files: u16,
    #[serde(skip)]
    stderr: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    Text,
    Json,
}

impl LogOptions {
    pub fn with_stderr(self, stderr: bool) -> Self {
        Self { stderr, ..self }
    }
}

/// Logs to `logs/NAME.log` for the rest of the process. Nothing is buffered, so a kill loses no line.
pub fn init_logging(home: &Home, name: &str, options: LogOptions) -> Result<(), ConfigError> {
    let path = home.logs().join(format!("{name}.log"));
    let open = || RotatingFile::open(path.clone(), options.max_file_bytes, options.keep_files);
    let file = create_private_folder(&home.logs()).and_then(|()| open());
    let file = file.map_err(|cause| ConfigError::io(&path, "open the log", cause))?;
    let mut outputs = vec![output(Mutex::new(file), options.format, false)];
    if options.stderr {
        let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        outputs.push(output(std::io::stderr, options.format, colour));
    }
    let level = std::env::var("RUST_LOG").ok().filter(|level| !level.is_empty()).unwrap_or(options.level);
    let subscriber = Registry::default().with(outputs).with(EnvFilter::new(level));
    subscriber.try_init().map_err(|cause| ConfigError::at(path.display(), cause))
}

fn output<W>(writer: W, format: Format, colour: bool) -> Box<dyn Layer<Registry> + Send + Sync>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    // A full disk or a closed stderr costs log lines and nothing more.
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(WithoutPasswords(writer))
        .with_ansi(colour)
        .log_internal_errors(false);
    match format {
        Format::Text => layer.boxed(),
        Format::Json => layer.json().boxed(),
    }
}

/// Hides the passwords of URLs, whichever crate logs one. Each event is written in one piece.
struct WithoutPasswords<W>(W);

impl<'a, W: MakeWriter<'a>> MakeWriter<'a> for WithoutPasswords<W> {
    type Writer = WithoutPasswords<W::Writer>;

    fn make_writer(&'a self) -> Self::Writer {
        WithoutPasswords(self.0.make_writer())
    }
}

impl<W: Write> Write for WithoutPasswords<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.write_all(hide_passwords(&String::from_utf8_lossy(event)).as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// `EnvFilter` takes a misspelt level for a module's name, and would log nothing.
fn filter<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    for directive in text.split(',').filter(|directive| !directive.contains('=')) {
        directive.trim().parse::<LevelFilter>().map_err(D::Error::custom)?;
    }
    EnvFilter::try_new(&text).map_err(D::Error::custom)?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Settings;

    #[test]
    fn events_reach_the_file_in_the_chosen_format_and_without_passwords() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::at(scratch.path()).unwrap();
        let settings = Settings::load(&home, &[("log.format", json!("json"))]).unwrap();
        init_logging(&home, "daemon", settings.section("log").unwrap()).unwrap();
        tracing::error!(device = "pixel", "lost http://ann:sesame@proxy:3128");
        let line: Value = serde_json::from_slice(&std::fs::read(home.logs().join("daemon.log")).unwrap()).unwrap();
        assert_eq!(line["fields"], json!({"message": "lost http://ann:⟦url_password⟧@proxy:3128", "device": "pixel"}));
    }
}
