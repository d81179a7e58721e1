//! The server's own log, on standard error.

use std::{
    env,
    fmt::{self, Write},
    io,
};

use jiff::Timestamp;
use serde_json::json;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields, format::Writer},
    prelude::*,
    registry::LookupSpan,
};

/// Holds a filter such as `debug` or `info,kube=debug`.
const FILTER_VARIABLE: &str = "GANGER_LOG";

/// Sends Ganger's messages, and those of its dependencies, to standard error. Only the first call
/// counts.
pub fn start_logging(as_json: bool) {
    let usual = Targets::new().with_default(Level::WARN).with_target("ganger", Level::INFO);
    let asked = env::var(FILTER_VARIABLE).ok().filter(|filter| !filter.is_empty());
    let (filter, mistake) = match asked.map(|filter| filter.parse::<Targets>()) {
        Some(Ok(filter)) => (filter, None),
        Some(Err(mistake)) => (usual, Some(mistake)),
        None => (usual, None),
    };
    let format = if as_json { Format::Json } else { Format::Text };
    let lines = tracing_subscriber::fmt::layer()
        // Reporting a failed write would panic, when the log is on the disk that is full.
        .log_internal_errors(false)
        .event_format(format)
        .with_writer(io::stderr);
    let is_first = tracing_subscriber::registry().with(filter).with(lines).try_init().is_ok();
    if is_first && let Some(mistake) = mistake {
        tracing::warn!("${FILTER_VARIABLE} is ignored: {mistake}");
    }
}

enum Format {
    Text,
    Json,
}

impl<S, N> FormatEvent<S, N> for Format
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut line: Writer,
        event: &Event,
    ) -> fmt::Result {
        let mut message = String::new();
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            match span.extensions().get::<FormattedFields<N>>() {
                Some(fields) if !fields.is_empty() => {
                    write!(message, "{}{{{fields}}}: ", span.name())?
                }
                _ => write!(message, "{}: ", span.name())?,
            }
        }
        context.format_fields(Writer::new(&mut message), event)?;

        let normalized = tracing_log::NormalizeEvent::normalized_metadata(event);
        let about = normalized.as_ref().unwrap_or(event.metadata());
        let level = match *about.level() {
            Level::ERROR | Level::WARN => "warning",
            Level::INFO => "info",
            Level::DEBUG => "debug",
            Level::TRACE => "trace",
        };
        let (time, own_source) = (Timestamp::now(), about.target().strip_prefix("ganger_"));
        let source = own_source.unwrap_or(about.target());
        match self {
            Self::Json => {
                let object =
                    json!({"time": time, "level": level, "source": source, "message": message});
                writeln!(line, "{object}")
            }
            Self::Text if own_source.is_some() => writeln!(line, "{time} {level}: {message}"),
            Self::Text => writeln!(line, "{time} {level}: {source}: {message}"),
        }
    }
}
