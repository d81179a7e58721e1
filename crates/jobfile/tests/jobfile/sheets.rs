//! Sheets as people save and type them.

use ganger_jobfile::Sheet;
use ganger_spec::Item;

use crate::read;

/// The rows as lines of `NAME=value`, with the notes, or else the message.
fn sheet(bytes: impl AsRef<[u8]>) -> Result<(Vec<String>, String), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let Sheet { items, notes } = Sheet::read(file.path()).map_err(|error| error.to_string())?;
    let line = |item| {
        let Item::Variables(variables) = item else { panic!("{item:?}") };
        Vec::from_iter(variables.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
    };
    let notes: Vec<_> = notes.into_iter().map(|note| note.message).collect();
    Ok((items.into_iter().map(line).collect(), notes.join("\n")))
}

fn rows(bytes: impl AsRef<[u8]>) -> Vec<String> {
    sheet(bytes).unwrap_or_else(|message| panic!("{message}")).0
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_rows() {
    let expected = ["LEARNING_RATE=0.1 SAMPLE_ID=007", "LEARNING_RATE=2 SAMPLE_ID=é b"];
    for text in [
        "Sample ID,Learning rate\n007,0.1\né b,2\n",
        "\u{feff}Sample ID,Learning rate\r\n007,0.1\r\né b,2",
        "sample id,LEARNING-RATE\r007,0.1\ré b,2\r",
        "Sample ID\tLearning rate\n007\t0.1\né b\t2\n",
        "Sample ID;Learning rate\n007;0,1\né b;2\n",
        "Sample ID|Learning rate\n007|0.1\né b|2\n",
        "sep=;\r\nSample ID;Learning rate\r\n007;0.1\r\né b;2\r\n",
        "\"Sample\nID\",\"Learning rate\"\n\"007\",\"0.1\"\n\"é b\",\"2\"\n",
        " Sample ID , Learning rate\n007 , \"0.1\"\né b\u{a0}, 2\n",
        "\n,,,,\n,Sample ID,,Learning rate,\n,007,,0.1,\n,,,,\n\n,é b,,2,\n,,,,\n",
        "Runs of March,\nSample ID,Learning rate\n007,0.1\né b,2\n",
        "# Runs of March\nSample ID,Learning rate\n007,0.1\né b,2\n",
        "Runs, of March\n\nSample ID;Learning rate\n007;0.1\né b;2\n",
        "Sample ID,Learning rate\n007,0.1\n\u{feff}Sample ID,Learning rate\né b,2\n",
    ] {
        assert_eq!(rows(text), expected, "{text:?}");
    }
    let text = "\u{feff}Sample ID\tLearning rate\r\n007\t0.1\r\né b\t2\r\n";
    assert_eq!(rows(Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))), expected);
}

#[test]
fn cells_stay_as_they_were_written() {
    assert_eq!(rows("A,B,C\n\"x, \"\"y\"\"\nz\",$(id)\n"), ["A=x, \"y\"\nz B=$(id) C="]);
    assert_eq!(rows("A;B\nx;1\u{a0}250,5\n"), ["A=x B=1250.5"]);
    assert_eq!(rows("A\r\n\"x\r\ny\"\r\nz\r\n"), ["A=x\ny", "A=z"]);
    for title in ["Runs of March", "Runs,,\nMarch,,"] {
        assert_eq!(rows(format!("{title}\nA,B,C\n1,2,3\n")), ["A=1 B=2 C=3"]);
    }
    assert_eq!(rows("A\n1\n\n2\n"), ["A=1", "A=2"]);
    assert_eq!(rows("A;B\n0,1;x\n0,1,2;y\n"), ["A=0,1 B=x", "A=0,1,2 B=y"]);
    let (rows, notes) = sheet("A,B\n\"1,250\",x\n").unwrap();
    assert_eq!(rows, ["A=1,250 B=x"]);
    assert!(notes.starts_with("$A is `1,250` on line 2"), "{notes}");
    let (_, notes) = sheet("A,B\nname,kg\nx,1\ny,2\n").unwrap();
    assert!(notes.starts_with("$B is `kg` on line 2, and a number in every later row"), "{notes}");
}

#[test]
fn a_heading_becomes_a_name_that_hides_nothing_and_the_notes_say_which() {
    let (rows, notes) =
        sheet("reads,Größe (cm),16S,%,PATH,home,ganger_job\na,b,c,d,e,f,g").unwrap();
    let expected = "COLUMN_4=d GROSSE_CM=b READS=a ROW_16S=c ROW_GANGER_JOB=g ROW_HOME=f ROW_PATH=e \
                    ganger_job=g home=f reads=a";
    assert_eq!(rows, [expected]);
    for note in ["`Größe (cm)` is $GROSSE_CM", "`PATH` is $ROW_PATH, and $PATH stays as it is"] {
        assert!(notes.contains(note), "{notes}");
    }
    assert!(!notes.contains("reads"), "{notes}");
}

#[test]
fn a_sheet_that_could_be_misread_is_refused_with_the_cause() {
    for (bytes, expected) in [
        (&b"A,B\n\xe9,1\n"[..], ":2:1: this is neither UTF-8"),
        (b"\n,,\n", "the file is empty"),
        (b"A,B\n", ":1: there is no row below"),
        (b"a.fq,1\nb.fq,2\n", ":1: `1` is a number, where a heading belongs"),
        (b"Sample ID,sample-id\na,b\n", "would both be $SAMPLE_ID"),
        (b"A,B\n\n1,2\n1,2,3\n", ":4: `3` is in column 3, which has no heading"),
        (b"A,B\n1,2\n3;4\n", ":3: this row has one cell"),
        (b"A,B\n1,2\n,\nTotal: 1,\n", ":4: this row has one cell"),
        (b"A,B\n1,\"2\n3,4\n", ":2: a quote that opens in this row is never closed"),
        (b"A,B\n1,\"x\n2,\"y\"\n", ":2: a quote that opens in this row is never closed"),
        (b"A,B\n1,\"x\n2,\"y\n3,z\n", ":2: a quote that opens in this row is never closed"),
        (b"Sample,\na,redo\nb,\nc,\n", ":1: this row has one cell filled, and line 2 has more"),
        (b"Sample,\na,\nb,redo\nc,redo\n", ":2: this row has one cell filled, and line 3 has more"),
        (b"Tags\na;b;c\nd;e;f\n", ":1: this row has one cell filled, and line 2 has more"),
        (b"A,B\nx,2\nTotal,2\n", ":3: this last row looks like a total"),
        (b"A;B, kg\nx;1,5\n", "both `,` and `;` could separate"),
        (
            b"Prompt\nhello, world\ngo, now\n",
            ":1: this row has one cell filled, and line 2 has more",
        ),
        (b"My runs\n\nName\na\nb\n", ":1: this may be a title"),
        (b"A;B\nx;1,5\ny;1.250\n", ":3: `1.250` has a point, and `1,5` on line 2 a comma"),
    ] {
        let found = sheet(bytes).map(|(rows, _)| rows).unwrap_err();
        assert!(found.contains(expected), "{expected}: {found}");
    }
    let workbook = Sheet::read("runs.XLSX".as_ref()).unwrap_err().to_string();
    assert!(workbook.contains("save its sheet as CSV"), "{workbook}");
}

#[test]
fn a_job_file_takes_the_rows_of_a_sheet_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let [job, samples] = ["job.yaml", "samples.csv"].map(|name| folder.path().join(name));
    let tasks = "tasks:\n  a: {run: x, each: {file: samples.csv}}\n  b: {run: x, after: {a: each}}";
    std::fs::write(&job, tasks).unwrap();
    let missing = read(&job).unwrap_err().to_string();
    assert!(missing.contains("tasks.a.each.file: samples.csv: cannot be read"), "{missing}");
    std::fs::write(&samples, "name,Sample ID\nx,1\ny,2\n").unwrap();
    let downstream = &read(&job).unwrap()[0].tasks["b"];
    assert_eq!(downstream.item_label(1).unwrap(), "SAMPLE_ID=2 name=y");
}
