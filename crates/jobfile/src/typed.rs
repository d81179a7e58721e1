//! Reads a tree as any type of the model, for the fields that have no short forms.

use std::fmt;

use ganger_spec::closest;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor,
};
use smol_str::{SmolStr, ToSmolStr};

use crate::{
    reader::{Reader, flag},
    tree::{Entry, Node, Value},
};

impl Reader<'_> {
    pub fn typed<T: DeserializeOwned>(&mut self, node: &Node) -> Option<T> {
        T::deserialize(node).map_err(|slip| self.complain_of(node, slip)).ok()
    }

    /// Like [`Self::typed`], for a type that holds JSON, whose scalars mean what they do to Kubernetes.
    pub fn through_json<T: DeserializeOwned>(&mut self, node: &Node) -> Option<T> {
        let typed = serde_json::from_value(crate::json::of(node));
        typed.map_err(|error| self.complain(node.at, error.to_string())).ok()
    }

    fn complain_of(&mut self, node: &Node, mut slip: Slip) {
        match slip.path.pop() {
            Some(key) => self.within(key, |reader| reader.complain_of(node, slip)),
            None => self.complain(slip.at.unwrap_or(node.at), slip.message),
        }
    }
}

#[derive(Debug)]
pub struct Slip {
    at: Option<usize>,
    /// From the inside out.
    path: Vec<SmolStr>,
    message: String,
}

impl Slip {
    fn within(mut self, key: SmolStr, at: usize) -> Self {
        self.at.get_or_insert(at);
        self.path.push(key);
        self
    }

    fn unknown(what: &str, word: &str, known: &[&str]) -> Self {
        de::Error::custom(match closest(word, known.iter().copied()) {
            Some(meant) => format!("unknown {what} `{word}`; did you mean `{meant}`?"),
            None => format!("unknown {what} `{word}`; use {}", known.join(", ")),
        })
    }
}

impl fmt::Display for Slip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Slip {}

impl de::Error for Slip {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { at: None, path: Vec::new(), message: message.to_string() }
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

fn expected<T>(what: &str, node: &Node) -> Result<T, Slip> {
    Err(de::Error::custom(format!("expected {what}, found {}", node.description())))
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Slip;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Slip> {
        match &self.value {
            Value::Text { text, .. } => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Value::Map(entries) => visitor.visit_map(Entries { rest: entries.iter(), last: None }),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Slip> {
        let flag = self.text().and_then(flag);
        flag.map_or_else(|| expected("`true` or `false`", self), |flag| visitor.visit_bool(flag))
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Slip> {
        let number = self.text().and_then(|text| text.parse().ok());
        number.map_or_else(|| expected("a whole number", self), |it| visitor.visit_u32(it))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Slip> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// A lone value is a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Slip> {
        let items = if self.is_null() { &[] } else { self.one_or_many() };
        visitor.visit_seq(Items(items.iter().enumerate()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Slip> {
        let Value::Map(entries) = &self.value else {
            return expected(&format!("a map of {}", fields.join(", ")), self);
        };
        let is_set = |it: &&Entry| !it.node.is_null() || !fields.contains(&it.key.as_str());
        visitor.visit_map(Entries { rest: entries.iter().filter(is_set), last: None })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &[&str],
        visitor: V,
    ) -> Result<V::Value, Slip> {
        match self.text() {
            Some(text) => visitor.visit_enum(text.to_ascii_lowercase().into_deserializer()),
            None => expected(&format!("one of {}", words.join(", ")), self),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct map identifier ignored_any
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = (usize, &'a Node)>> SeqAccess<'de> for Items<I> {
    type Error = Slip;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Slip> {
        let read = |(position, node): (usize, &Node)| {
            seed.deserialize(node).map_err(|slip| slip.within(position.to_smolstr(), node.at))
        };
        self.0.next().map(read).transpose()
    }
}

struct Entries<'a, I> {
    rest: I,
    last: Option<&'a Entry>,
}

impl<'de, 'a, I: Iterator<Item = &'a Entry>> MapAccess<'de> for Entries<'a, I> {
    type Error = Slip;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Slip> {
        self.last = self.rest.next();
        let read = |Entry { key, at, .. }: &Entry| {
            let read = seed.deserialize(key.as_str().into_deserializer());
            read.map_err(|slip: Slip| slip.within(key.clone(), *at))
        };
        self.last.map(read).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Slip> {
        let Entry { key, node, .. } = self.last.expect("serde asks for a key before its value");
        seed.deserialize(node).map_err(|slip| slip.within(key.clone(), node.at))
    }
}
