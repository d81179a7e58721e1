//! How a message becomes exactly one line, whatever text it quotes.

use std::fmt::{self, Write};

use jiff::Timestamp;
use serde_json::json;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_log::NormalizeEvent;
use tracing_subscriber::{
    field::RecordFields,
    fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields, format::Writer},
    registry::LookupSpan,
};

use super::filter::OWN_PREFIX;

/// The two forms of a line. In both, the message begins with the spans that it was logged in.
pub enum LineFormat {
    /// `TIME LEVEL: MESSAGE`, with `SOURCE: ` before the message of a dependency.
    Text,
    /// An object with `time`, `level`, `source` and `message`.
    Json,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, Fields> for LineFormat {
    fn format_event(
        &self,
        context: &FmtContext<S, Fields>,
        mut line: Writer,
        event: &Event,
    ) -> fmt::Result {
        // An event that came through the `log` crate has its real source in its fields.
        let normalized = event.normalized_metadata();
        let metadata = normalized.as_ref().unwrap_or(event.metadata());
        let target = metadata.target();

        let mut text = String::new();
        Fields.format_fields(Writer::new(&mut text), event)?;
        let message = spans(context)? + without_reply(target, &text);

        let time = Timestamp::now();
        let level = level_name(*metadata.level());
        match self {
            Self::Json => {
                let source = target.strip_prefix("ganger_").unwrap_or(target);
                let object =
                    json!({"time": time, "level": level, "source": source, "message": message});
                writeln!(line, "{object}")
            }
            Self::Text if target.starts_with(OWN_PREFIX) => {
                writeln!(line, "{time} {level}: {}", OneLine(&message))
            }
            Self::Text => writeln!(line, "{time} {level}: {target}: {}", OneLine(&message)),
        }
    }
}

/// The spans around the present event, outermost first, as `NAME{FIELDS}: `.
fn spans<S>(context: &FmtContext<S, Fields>) -> Result<String, fmt::Error>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let mut text = String::new();
    let Some(scope) = context.event_scope() else { return Ok(text) };
    for span in scope.from_root() {
        match span.extensions().get::<FormattedFields<Fields>>() {
            Some(fields) if !fields.is_empty() => write!(text, "{}{{{fields}}}: ", span.name())?,
            _ => write!(text, "{}: ", span.name())?,
        }
    }
    Ok(text)
}

fn level_name(level: Level) -> &'static str {
    match level {
        Level::ERROR | Level::WARN => "warning",
        Level::INFO => "info",
        Level::DEBUG => "debug",
        Level::TRACE => "trace",
    }
}

/// `kube` warns of a reply that it cannot decode by quoting all of it, and that may be a Secret.
fn without_reply<'a>(target: &str, message: &'a str) -> &'a str {
    if target == "kube_client::client" && message.starts_with('{') {
        "a reply of the cluster cannot be decoded"
    } else {
        message
    }
}

/// Writes the fields of a span or an event as `MESSAGE NAME=VALUE ...`.
pub struct Fields;

impl<'w> FormatFields<'w> for Fields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        let mut parts = Vec::new();
        fields.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => parts.push(format!("{value:?}")),
            // `kube` has this in the span of each call, and the query of an exec holds its command.
            "http.url" => {
                let url = format!("{value:?}");
                parts.push(format!("http.url={}", url.split('?').next().unwrap_or_default()));
            }
            name if name.starts_with("log.") => {}
            name => parts.push(format!("{name}={value:?}")),
        });
        writer.write_str(&parts.join(" "))
    }
}

/// Escapes whatever would end a line or steer a terminal, so that quoted text cannot forge a line.
struct OneLine<'a>(&'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for character in self.0.chars() {
            if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                write!(f, "{}", character.escape_default())?;
            } else {
                f.write_char(character)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, sync::Arc};

    use tracing_subscriber::prelude::*;

    use super::*;

    fn logged(format: LineFormat, log: impl FnOnce()) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = tracing_subscriber::fmt::layer()
            .fmt_fields(Fields)
            .event_format(format)
            .with_writer(Arc::new(file.reopen().unwrap()));
        tracing::subscriber::with_default(tracing_subscriber::registry().with(lines), log);
        fs::read_to_string(file).unwrap()
    }

    #[test]
    fn quoted_text_stays_on_its_line() {
        let text = "a\nb\r\u{1b}[2J\u{2028}é";
        let line = logged(LineFormat::Text, || tracing::warn!("{text}"));
        assert!(line.ends_with(" warning: a\\nb\\r\\u{1b}[2J\\u{2028}é\n"), "{line}");
        let line = logged(LineFormat::Json, || tracing::warn!("{text}"));
        assert_eq!(line.lines().count(), 1);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap()["message"], text);
    }

    #[test]
    fn a_call_to_the_cluster_shows_neither_its_query_nor_its_reply() {
        let line = logged(LineFormat::Text, || {
            let _call = tracing::debug_span!("HTTP", http.url = %"/exec?command=secret").entered();
            tracing::warn!(target: "kube_client::client", "{}", r#"{"data": "secret"}, Error"#);
        });
        let expected = " warning: kube_client::client: HTTP{http.url=/exec}: a reply of the \
                        cluster cannot be decoded\n";
        assert!(line.ends_with(expected), "{line}");
    }
}
