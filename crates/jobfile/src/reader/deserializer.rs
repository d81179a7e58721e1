//! A serde deserializer over a tree, whose errors know their field and their offset.

use std::{fmt, slice};

use ganger_spec::closest;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Error as _, Expected, IntoDeserializer, MapAccess,
    SeqAccess, Unexpected, Visitor, value::MapAccessDeserializer,
};
use smol_str::{SmolStr, ToSmolStr};

use super::scalar::{flag, whole_number};
use crate::yaml::{Entry, Node, Value};

/// Reads a struct whose fields are these entries.
pub fn from_entries<T: DeserializeOwned>(entries: &[&Entry]) -> Result<T, Error> {
    T::deserialize(MapAccessDeserializer::new(Entries::new(entries.iter().copied())))
}

/// The first mistake in a value.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The offset of the mistake, unless it is the value as a whole.
    pub(super) at: Option<usize>,
    /// The keys that lead to the mistake, from the inside out.
    pub(super) path: Vec<SmolStr>,
    pub(super) message: String,
}

impl Error {
    /// Whether the mistake lies under this key of the outermost map.
    pub fn is_under(&self, key: &SmolStr) -> bool {
        self.path.last() == Some(key)
    }

    fn within(mut self, key: SmolStr, at: usize) -> Self {
        self.at.get_or_insert(at);
        self.path.push(key);
        self
    }

    fn expected(what: impl fmt::Display, node: &Node) -> Self {
        Self::custom(format!("expected {what}, found {}", node.description()))
    }

    fn unknown(what: &str, word: &str, known: &[&str]) -> Self {
        Self::custom(match closest(word, known.iter().copied()) {
            Some(meant) => format!("unknown {what} `{word}`; did you mean `{meant}`?"),
            None => format!("unknown {what} `{word}`; use {}", known.join(", ")),
        })
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { at: None, path: Vec::new(), message: message.to_string() }
    }

    /// Lists, maps and structs check their own shape, so a type that is surprised by a list or a
    /// map wanted a scalar.
    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        match found {
            Unexpected::Seq => Self::custom("expected a single value, found a list"),
            Unexpected::Map => Self::custom("expected a single value, found a map"),
            _ => Self::custom(format!("expected {expected}, found {found}")),
        }
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("field", field, known)
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("word", word, known)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("needs `{field}`"))
    }
}

macro_rules! deserialize_integers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.text().and_then(whole_number) {
                Some(number) => visitor.$visit(number),
                None => {
                    let what = format!("a whole number from {} to {}", <$type>::MIN, <$type>::MAX);
                    Err(Error::expected(what, self))
                }
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Text { text, .. } => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items::new(items)),
            Value::Map(entries) => visitor.visit_map(Entries::new(entries.iter())),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text().and_then(flag) {
            Some(flag) => visitor.visit_bool(flag),
            None => Err(Error::expected("`true` or `false`", self)),
        }
    }

    deserialize_integers! {
        deserialize_i8 visit_i8 i8,
        deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64,
        deserialize_u8 visit_u8 u8,
        deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64,
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text().map(str::parse::<f64>) {
            Some(Ok(number)) if number.is_finite() => visitor.visit_f64(number),
            _ => Err(Error::expected("a number", self)),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text() {
            Some(text) => visitor.visit_str(text),
            None => Err(Error::custom(format!(
                "expected text, found {}; quote it to make it text",
                self.description()
            ))),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// A lone value is a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Items::new(if self.is_null() { &[] } else { self.one_or_many() }))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Map(entries) => visitor.visit_map(Entries::new(entries.iter())),
            _ => Err(Error::expected("a map", self)),
        }
    }

    /// A field that is null is left out.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Value::Map(entries) = &self.value else {
            return Err(Error::expected(format!("a map of {}", fields.join(", ")), self));
        };
        let is_set = |entry: &&Entry| !entry.node.is_null() || !fields.contains(&&*entry.key);
        visitor.visit_map(Entries::new(entries.iter().filter(is_set)))
    }

    /// A variant is a word in any case, or a map from that word to what the variant holds.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let [only] = self.entries()
            && words.contains(&&*only.key)
        {
            return visitor
                .visit_enum(MapAccessDeserializer::new(Entries::new([only].into_iter())));
        }
        let word = self.text().map(str::to_ascii_lowercase);
        if let [one, other] = words
            && !word.as_deref().is_some_and(|word| words.contains(&word))
        {
            return Err(Error::expected(format!("`{one}` or `{other}`"), self));
        }
        match word {
            Some(word) => visitor.visit_enum(word.into_deserializer()),
            None => Err(Error::expected(format!("one of {}", words.join(", ")), self)),
        }
    }

    serde::forward_to_deserialize_any! {
        char str bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::iter::Enumerate<slice::Iter<'a, Node>>);

impl<'a> Items<'a> {
    fn new(items: &'a [Node]) -> Self {
        Self(items.iter().enumerate())
    }
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((position, node)) = self.0.next() else { return Ok(None) };
        seed.deserialize(node)
            .map(Some)
            .map_err(|error| error.within(position.to_smolstr(), node.at))
    }
}

struct Entries<'a, I> {
    rest: I,
    /// The entry whose key has been read.
    current: Option<&'a Entry>,
}

impl<I> Entries<'_, I> {
    fn new(entries: I) -> Self {
        Self { rest: entries, current: None }
    }
}

impl<'de, 'a, I: Iterator<Item = &'a Entry>> MapAccess<'de> for Entries<'a, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.current = self.rest.next();
        let Some(Entry { key, at, .. }) = self.current else { return Ok(None) };
        let read = seed.deserialize(key.as_str().into_deserializer());
        read.map(Some).map_err(|error: Error| error.within(key.clone(), *at))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let Entry { key, node, .. } = self.current.expect("serde asks for a key before its value");
        seed.deserialize(node).map_err(|error| error.within(key.clone(), node.at))
    }
}
