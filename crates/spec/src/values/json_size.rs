//! Measuring JSON without decoding it.

use std::io;

use serde::Serialize;

use crate::limits;

/// The size of a request, in the measures that decide how much memory it takes once decoded.
///
/// Decoded, `{}` can be a task of a kilobyte, so bytes alone bound nothing. The server measures a
/// body before it decodes it, and `check` measures what a file would be sent as.
#[derive(Debug, Default)]
pub struct JsonSize {
    bytes: usize,
    maps: usize,
    values: usize,
    place: Place,
}

/// Where in the JSON the text so far has ended.
#[derive(Debug, Default, Clone, Copy)]
enum Place {
    #[default]
    BetweenStrings,
    InString,
    AfterBackslash,
}

impl JsonSize {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds the next piece of a JSON text, which need not be valid.
    pub fn add_text(&mut self, json: &[u8]) {
        self.bytes += json.len();
        for byte in json {
            match (self.place, byte) {
                (Place::BetweenStrings, b'{') => {
                    self.maps += 1;
                    self.values += 1;
                }
                // One of these comes before each key and each value.
                (Place::BetweenStrings, b'[' | b',' | b':') => self.values += 1,
                (Place::BetweenStrings, b'"') | (Place::AfterBackslash, _) => {
                    self.place = Place::InString;
                }
                (Place::InString, b'"') => self.place = Place::BetweenStrings,
                (Place::InString, b'\\') => self.place = Place::AfterBackslash,
                _ => {}
            }
        }
    }

    pub fn add_value(&mut self, value: &impl Serialize) {
        serde_json::to_writer(self, value).expect("the job model is plain data");
    }

    /// The limit on a request that it has passed, if any, such as `128 MiB`.
    pub fn passed_limit(&self) -> Option<String> {
        if self.bytes > limits::REQUEST_BYTES {
            Some(format!("{} MiB", limits::REQUEST_BYTES >> 20))
        } else if self.maps > limits::REQUEST_MAPS {
            Some(format!("{} maps", limits::REQUEST_MAPS))
        } else if self.values > limits::VALUES {
            Some(format!("{} values", limits::VALUES))
        } else {
            None
        }
    }
}

impl io::Write for JsonSize {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        self.add_text(json);
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_in_strings_are_not_counted_wherever_the_text_is_cut() {
        let json = br#"{"a{\"[,": [{"b": "\\"}, 1]}"#;
        for cut in 0..json.len() {
            let mut size = JsonSize::default();
            size.add_text(&json[..cut]);
            size.add_text(&json[cut..]);
            assert_eq!((size.bytes, size.maps, size.values), (json.len(), 2, 6));
        }
    }
}
