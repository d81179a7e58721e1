//! The server's own log, on standard error.

use std::io::Write;

use jiff::Timestamp;
use log::{Level, LevelFilter, Log, Metadata, Record};
use serde_json::json;

struct Logbook {
    as_json: bool,
}

/// Only the first call counts.
pub fn keep_log(as_json: bool) {
    let _ = log::set_logger(Box::leak(Box::new(Logbook { as_json })));
    log::set_max_level(LevelFilter::Info);
}

impl Log for Logbook {
    fn enabled(&self, about: &Metadata) -> bool {
        about.target().starts_with("ganger")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (time, message) = (Timestamp::now(), record.args().to_string());
        let level = if record.level() <= Level::Warn { "warning" } else { "info" };
        let source = record.target().trim_start_matches("ganger_");
        let line = match self.as_json {
            true => json!({"time": time, "level": level, "source": source, "message": message})
                .to_string(),
            false => format!("{time} {level}: {message}"),
        };
        // Not `eprintln!`, which panics when the log is on the disk that is full.
        let _ = std::io::stderr().write_all((line + "\n").as_bytes());
    }

    fn flush(&self) {}
}
