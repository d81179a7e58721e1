//! A plugin's list of flags, in Go's syntax. As upstream, a bad flag is no error.

use std::{collections::BTreeMap, str::FromStr};

use crate::read::Field;

/// The flags that one plugin was given, each with its place in the manifest.
pub struct Flags<'a> {
    pub field: Field<'a>,
    given: BTreeMap<&'a str, (&'a str, Field<'a>)>,
}

impl<'a> Flags<'a> {
    pub fn read(field: &Field<'a>, known: &[&str]) -> Self {
        let mut given = BTreeMap::new();
        let mut words = field.texts().into_iter().peekable();
        while let Some((word, at)) = words.next() {
            let flag = word.trim_start_matches('-');
            let (name, value) = flag.split_once('=').unwrap_or_else(|| {
                let next = words.next_if(|(next, _)| !next.starts_with('-'));
                (flag, next.map_or("true", |(value, _)| value))
            });
            if flag != word && known.contains(&name) {
                given.insert(name, (value, at));
            } else if known.is_empty() {
                at.warn("is ignored: the plugin has no flags");
            } else {
                at.warn(format!("is ignored: the plugin's flags are --{}", known.join(", --")));
            }
        }
        Self { field: field.clone(), given }
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.given.get(name).map(|(value, _)| *value).filter(|value| !value.is_empty())
    }

    /// The task that plays `role`, which by default has that name.
    pub fn task(&self, role: &'a str) -> &'a str {
        self.text(role).unwrap_or(role)
    }

    fn parsed<T: FromStr>(&self, name: &str, what: &str) -> Option<T> {
        let (value, field) = self.given.get(name)?;
        let parsed = value.to_lowercase().parse().ok();
        if parsed.is_none() {
            field.warn(format!("is ignored: {value:?} is not {what}"));
        }
        parsed
    }

    pub fn port(&self, name: &str, default: u16) -> u16 {
        self.parsed::<std::num::NonZeroU16>(name, "a port").map_or(default, u16::from)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.parsed(name, "true or false") == Some(true)
    }

    pub fn is_false(&self, name: &str) -> bool {
        self.parsed(name, "true or false") == Some(false)
    }
}
