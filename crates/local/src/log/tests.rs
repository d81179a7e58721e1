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
    let mut writer = Writer::new(log.path().into(), source(0), None);
    for _ in 0..100 {
        writer.append(Stream::Stderr, &[b'x'; 1024]).unwrap();
    }
    assert_eq!(writer.span(), [start, length(log.path())]);
    assert_eq!(texts(&mut Reader::open(&log, writer.tail()).unwrap(), true).len(), 8);
}

#[test]
fn writers_share_a_limit_and_only_a_reader_that_lags_loses_output() {
    let log = log_of(&[]);
    let writer = || Writer::new(log.path().into(), source(0), Some(ganger_spec::Bytes::MIB));
    let mut writers = [writer(), writer()];
    let [mut follower, mut laggard] = [0, 0].map(|from| Reader::open(&log, from).unwrap());
    let lines: Vec<_> = (0..400).map(|number| format!("{number:10000}")).collect();
    for (number, line) in lines.iter().enumerate() {
        writers[number % 2].append(Stream::Stdout, line.as_bytes()).unwrap();
        assert_eq!(texts(&mut follower, false), [line.as_str()]);
        if number == 5 {
            assert_eq!(texts(&mut laggard, false), lines[..6]);
        }
    }
    let seen = texts(&mut laggard, false);
    assert!(seen[0].contains("was dropped") && lines.ends_with(&seen[1..]));
    assert!((104..120).contains(&seen.len()), "{} frames", seen.len());
}
