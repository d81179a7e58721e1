//! Reading a manifest, so that every diagnostic names its field and no field is passed over.

mod state;

use std::ops::RangeInclusive;

use ganger_spec::{Span, closest};
use serde_json::Value;
pub use state::{Budget, ReadState};

use self::state::Impact;
use crate::translation::{Diagnostic, Severity};

/// A place in a manifest, which may be empty. `null` is the same as nothing.
///
/// A value of the wrong type is reported, and then reads as nothing. Once one key of a map has
/// been asked for, each that never is gets a warning.
#[derive(Clone)]
pub struct Field<'a> {
    value: Option<&'a Value>,
    path: Vec<String>,
    state: &'a ReadState,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value, state: &'a ReadState) -> Self {
        Self { value: Some(value), path: Vec::new(), state }
    }

    /// Another value, to be read as if it stood here.
    pub fn holding(&self, value: &'a Value) -> Self {
        Self { value: Some(value).filter(|value| !value.is_null()), ..self.clone() }
    }

    fn child(&self, segment: &str, value: Option<&'a Value>) -> Self {
        let path = self.path.iter().cloned().chain([segment.to_owned()]).collect();
        Self { value: value.filter(|value| !value.is_null()), path, state: self.state }
    }

    /// The place that holds this one. It reads as nothing, and serves only for diagnostics.
    pub fn parent(&self) -> Self {
        let path = self.path.split_last().map_or(&[][..], |(_, above)| above).to_vec();
        Self { value: None, path, state: self.state }
    }

    /// The place of the whole manifest. It too reads as nothing.
    pub fn top(&self) -> Self {
        Self { value: None, path: Vec::new(), state: self.state }
    }

    pub fn state(&self) -> &'a ReadState {
        self.state
    }

    pub fn value(&self) -> Option<&'a Value> {
        self.value
    }

    pub fn is_present(&self) -> bool {
        self.value.is_some()
    }

    /// Whether the field holds more than `false` or something empty.
    pub fn says_something(&self) -> bool {
        self.value.is_some_and(|value| !state::is_empty(value) && value != false)
    }

    pub fn present(self) -> Option<Self> {
        self.is_present().then_some(self)
    }

    pub fn required(&self) -> Option<Self> {
        self.clone().present().or_else(|| self.refuse("is required"))
    }

    fn typed<T>(&self, wanted: &str, cast: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        let value = self.value?;
        cast(value).or_else(|| {
            let found = match value {
                Value::Null => "nothing".into(),
                Value::Bool(_) | Value::Number(_) if self.state.is_secret() => {
                    "a bare number or boolean".into()
                }
                Value::Bool(_) | Value::Number(_) if wanted == "text" => {
                    format!("the bare {value}: put it in quotes")
                }
                Value::Bool(_) | Value::Number(_) => value.to_string(),
                Value::String(_) => "text".into(),
                Value::Array(_) => "a list".into(),
                Value::Object(_) => "a map".into(),
            };
            self.refuse(format!("must be {wanted}, not {found}"))
        })
    }

    pub fn get(&self, key: &str) -> Self {
        let map = self.typed("a map", Value::as_object);
        if map.is_some() {
            self.state.ask(&self.path, key);
        }
        self.child(key, map.and_then(|map| map.get(key)))
    }

    /// A map that is passed on whole.
    pub fn opaque_map(&self) -> Option<&'a Value> {
        self.typed("a map", |value| value.is_object().then_some(value))
    }

    /// Marks keys as read whose meaning is met without doing anything.
    pub fn accept(&self, keys: &[&str]) {
        for key in keys {
            self.get(key);
        }
    }

    /// Keeps everything within the field from being reported as unread.
    pub fn skip(&self) {
        self.state.skip(&self.path);
    }

    /// Marks the field as a pod's spec. What is unread in that still reaches the pod, on a cluster.
    pub fn mark_as_pod(&self) {
        self.state.mark_as_pod(&self.path);
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        let map = self.typed("a map", Value::as_object).into_iter().flatten();
        map.map(|(key, _)| (key.as_str(), self.get(key))).collect()
    }

    pub fn items(&self) -> Vec<Self> {
        let list = self.typed("a list", Value::as_array).into_iter().flatten().enumerate();
        list.filter_map(|(at, item)| self.child(&at.to_string(), Some(item)).required()).collect()
    }

    pub fn string(&self) -> Option<&'a str> {
        self.typed("text", Value::as_str)
    }

    /// The field's text. Empty text is nothing, as it is to Kubernetes.
    pub fn text(&self) -> Option<&'a str> {
        self.string().filter(|text| !text.is_empty())
    }

    pub fn required_text(&self) -> Option<&'a str> {
        let text = self.required()?.string()?;
        if text.is_empty() { self.refuse("cannot be empty") } else { Some(text) }
    }

    /// A list of text, each with its own place.
    pub fn texts(&self) -> Vec<(&'a str, Self)> {
        self.items().into_iter().filter_map(|item| Some((item.string()?, item))).collect()
    }

    /// A map from text to text, such as labels.
    pub fn pairs(&self) -> Vec<(&'a str, &'a str)> {
        self.entries().into_iter().map(|(key, field)| (key, field.string().unwrap_or(""))).collect()
    }

    pub fn one_of(&self, choices: &[&'static str]) -> Option<&'static str> {
        let text = self.text()?;
        choices.iter().copied().find(|choice| *choice == text).or_else(|| {
            self.refuse(match closest(text, choices.iter().copied()) {
                Some(meant) => format!("{text:?} is not allowed; did you mean `{meant}`?"),
                None => format!("{text:?} is not allowed; use one of {}", choices.join(", ")),
            })
        })
    }

    pub fn required_one_of(&self, choices: &[&'static str]) -> Option<&'static str> {
        self.required_text()?;
        self.one_of(choices)
    }

    pub fn flag(&self) -> Option<bool> {
        self.typed("true or false", Value::as_bool)
    }

    pub fn is_true(&self) -> bool {
        self.flag() == Some(true)
    }

    pub fn int<T: TryFrom<i64> + Into<i64> + Copy>(&self, range: RangeInclusive<T>) -> Option<T> {
        let least = (*range.start()).into();
        let most = (*range.end()).into();
        let number = self.typed("a whole number", Value::as_i64)?;
        match T::try_from(number) {
            Ok(fitting) if (least..=most).contains(&number) => Some(fitting),
            _ if number < least => self.refuse(format!("must be at least {least}")),
            _ => self.refuse(format!("must be at most {most}")),
        }
    }

    pub fn count_from(&self, least: u32) -> Option<u32> {
        self.int(least..=i32::MAX.unsigned_abs())
    }

    pub fn count(&self) -> Option<u32> {
        self.count_from(0)
    }

    pub fn port(&self) -> Option<u16> {
        self.int(1..=u16::MAX)
    }

    pub fn seconds_from(&self, least: i64) -> Option<Span> {
        self.int(least..=i64::MAX).map(|count| Span::secs(count.unsigned_abs()).min(Span::MAX))
    }

    pub fn duration(&self) -> Option<Span> {
        match self.text()?.parse::<Span>() {
            Ok(span) => Some(span),
            Err(fault) => self.refuse(fault.to_string()),
        }
    }

    pub fn report(&self, severity: Severity, only_off_cluster: bool, message: impl Into<String>) {
        self.state.report(&self.path, Impact { severity, only_off_cluster }, message.into());
    }

    pub fn error(&self, message: impl Into<String>) {
        self.report(Severity::Error, false, message);
    }

    /// An error that is not recorded, for the caller to use or drop.
    pub fn as_error(&self, message: String) -> Diagnostic {
        self.state.place(self.path.clone(), message, Impact::ERROR)
    }

    /// Records an error, and returns `None` in place of the value that was expected.
    pub fn refuse<T>(&self, message: impl Into<String>) -> Option<T> {
        self.error(message);
        None
    }

    pub fn require(&self, holds: bool, message: &str) {
        if !holds {
            self.error(message);
        }
    }

    pub fn block(&self, message: impl Into<String>) {
        self.report(Severity::Blocker, false, message);
    }

    pub fn block_off_cluster(&self, message: impl Into<String>) {
        self.report(Severity::Blocker, true, message);
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.report(Severity::Warning, false, message);
    }

    pub fn warn_off_cluster(&self, message: impl Into<String>) {
        self.report(Severity::Warning, true, message);
    }

    /// Warns if the field says anything.
    pub fn ignore(&self, message: &str) {
        if self.says_something() {
            self.warn(message);
        }
    }

    /// Takes `bytes` from the [`Budget`]. `None`, with an error, once that is spent, so a charge of
    /// 0 asks whether it is.
    pub fn charge(&self, bytes: usize) -> Option<()> {
        self.state.charge(&self.path, bytes)
    }
}
