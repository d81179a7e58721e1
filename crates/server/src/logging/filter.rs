//! Which messages are logged.
//!
//! `tracing`'s own parser takes a misspelt level for the name of a source, and then turns every
//! other message off. This one refuses it, and leaves whatever a filter does not name as it was.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

/// The names of all Ganger's crates begin with this.
pub const OWN_PREFIX: &str = "ganger";

/// At `trace`, HTTP and WebSocket libraries print the bytes that they send, tokens included.
const MOST_FROM_DEPENDENCIES: LevelFilter = LevelFilter::DEBUG;

/// These libraries speak only when a filter names them. `kube` complains of every call that fails,
/// and quotes replies, while Ganger reports an outage once. `rustls` quotes what any stranger sends
/// in a handshake.
const SILENT_UNLESS_NAMED: [&str; 2] = ["kube", "rustls"];

/// What Ganger does for its users, and its dependencies' warnings.
pub fn default() -> Targets {
    Targets::new()
        .with_default(LevelFilter::WARN)
        .with_targets(SILENT_UNLESS_NAMED.map(|source| (source, LevelFilter::OFF)))
        .with_target(OWN_PREFIX, LevelFilter::INFO)
}

/// Reads a list of `LEVEL` and `SOURCE=LEVEL`, with commas between them.
pub fn parse(text: &str) -> Result<Targets, String> {
    let mut filter = default();
    for directive in text.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
        let (source, level) = directive.split_once('=').unwrap_or(("", directive));
        let level = parse_level(level)?;
        let capped = level.min(MOST_FROM_DEPENDENCIES);
        filter = if source.is_empty() {
            filter.with_default(capped).with_target(OWN_PREFIX, level)
        } else if source.starts_with(OWN_PREFIX) {
            filter.with_target(source, level)
        } else {
            // Lines name Ganger's own crates without the prefix, so a filter may too.
            filter.with_target(source, capped).with_target(format!("{OWN_PREFIX}_{source}"), level)
        };
    }
    Ok(filter)
}

fn parse_level(word: &str) -> Result<LevelFilter, String> {
    match word.to_ascii_lowercase().as_str() {
        "off" => Ok(LevelFilter::OFF),
        "error" => Ok(LevelFilter::ERROR),
        "warn" | "warning" => Ok(LevelFilter::WARN),
        "info" => Ok(LevelFilter::INFO),
        "debug" => Ok(LevelFilter::DEBUG),
        "trace" => Ok(LevelFilter::TRACE),
        _ => Err(format!("{word:?} is not a level; use off, warning, info, debug or trace")),
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn dependencies_warn_by_default_and_say_nothing_else() {
        let filter = parse("").unwrap();
        assert!(filter.would_enable("hyper::proto", &Level::WARN));
        assert!(!filter.would_enable("hyper::proto", &Level::INFO));
        assert!(filter.would_enable("ganger_server", &Level::INFO));
        assert!(!filter.would_enable("ganger_server", &Level::DEBUG));
    }

    #[test]
    fn libraries_that_quote_their_peers_are_silent_unless_they_are_named() {
        for text in ["", "debug"] {
            assert!(!parse(text).unwrap().would_enable("kube_client::client", &Level::ERROR));
            assert!(!parse(text).unwrap().would_enable("rustls::msgs", &Level::WARN));
        }
    }

    #[test]
    fn a_source_covers_gangers_crate_of_that_name_and_silences_no_other() {
        let filter = parse("kube=debug").unwrap();
        assert!(filter.would_enable("kube_client::client", &Level::DEBUG));
        assert!(filter.would_enable("ganger_kube::attempt", &Level::DEBUG));
        assert!(filter.would_enable("ganger_server", &Level::INFO));
        assert!(!filter.would_enable("ganger_server", &Level::DEBUG));
    }

    #[test]
    fn no_filter_lets_a_dependency_print_what_it_sends() {
        for text in ["trace", "ureq_proto=trace", "=trace", "u=TRACE,debug"] {
            let filter = parse(text).unwrap();
            assert!(filter.would_enable("ureq_proto::util", &Level::DEBUG), "{text}");
            assert!(!filter.would_enable("ureq_proto::util", &Level::TRACE), "{text}");
        }
    }

    #[test]
    fn a_word_that_is_no_level_is_refused() {
        for text in ["degub", "kube", "kube=", "info,kube=loud", "a=b=debug"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
