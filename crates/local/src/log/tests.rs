use std::{io::Write, iter};

use tempfile::NamedTempFile;

use super::*;

fn source(index: u32) -> Source {
    Source { task: TaskIx(0), index, attempt: 1 }
}

fn frame(index: u32, text: &str) -> Vec<u8> {
    format::encode(source(index), Stream::Stdout, text.as_bytes())
}

fn log_of(parts: &[&[u8]]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(&parts.concat()).unwrap();
    file
}

/// The frames of replica 0, up to the present end.
fn texts(reader: &mut Reader, complete: bool) -> Vec<String> {
    iter::from_fn(|| reader.read(|_, index, _| index == 0, complete).unwrap())
        .map(|frame| String::from_utf8(frame.bytes).unwrap())
        .collect()
}

#[test]
fn a_frame_torn_at_any_byte_hides_no_other() {
    for index in [0, 1] {
        let torn = frame(index, &"x".repeat(200));
        for cut in 0..torn.len() {
            let log = log_of(&[&frame(0, "a"), &torn[..cut], &frame(0, "b"), &frame(0, "c")]);
            let mut reader = Reader::open(&log, 0).unwrap();
            assert_eq!(texts(&mut reader, true), ["a", "b", "c"], "cut at {cut}");
        }
    }
}

#[test]
fn a_follower_waits_for_a_frame_that_is_being_written() {
    let mut log = log_of(&[]);
    let mut reader = Reader::open(&log, 0).unwrap();
    let mut seen = Vec::new();
    for byte in [b"junk".to_vec(), frame(0, "a"), frame(1, "other"), frame(0, "b")].concat() {
        log.write_all(&[byte]).unwrap();
        seen.extend(texts(&mut reader, false));
    }
    assert_eq!(seen, ["a", "b"]);
    assert_eq!(reader.offset(), length(log.path()));
}

#[test]
fn a_damaged_payload_is_left_out() {
    let mut damaged = frame(0, "damaged");
    damaged[format::HEADER] ^= 1;
    let log = log_of(&[&damaged, &frame(0, "sound")]);
    assert_eq!(texts(&mut Reader::open(&log, 0).unwrap(), false), ["sound"]);
}

#[test]
fn reading_keeps_within_its_bounds() {
    let large = frame(0, &"x".repeat(MAX_PAYLOAD));
    let log = log_of(&[&large, &frame(0, "a"), &frame(0, "b")]);
    let mut reader = Reader::open(&log, 1).unwrap();
    reader.stop_at((large.len() + frame(0, "a").len()) as u64);
    assert_eq!(texts(&mut reader, true), ["a"]);
    assert!(texts(&mut Reader::open(&log, u64::MAX).unwrap(), true).is_empty());
}

#[test]
fn the_tail_holds_the_last_eight_kilobytes() {
    let log = log_of(&[&frame(1, "earlier")]);
    let start = length(log.path());
    let mut writer = Writer::new(log.path().into(), source(0));
    for _ in 0..100 {
        writer.append(Stream::Stderr, &[b'x'; 1024]).unwrap();
    }
    assert_eq!(writer.span(), [start, length(log.path())]);
    assert_eq!(texts(&mut Reader::open(&log, writer.tail()).unwrap(), true).len(), 8);
}
