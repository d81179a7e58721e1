//! Decides whether a store is fit to open, without changing it.

use rusqlite::{Connection, ErrorCode};

use super::{
    btree::Walk,
    database::{self, HEAD_ROOT, LARGE_ROOT, RECORDS_ROOT},
    error::SqliteError,
    files::{DATABASE, Files, LOG},
    mark::{Condition, Mark, Stamp},
    pages::Pages,
    record::{self, Head},
};

/// After a crash a larger store is checked only as it is read, so that history does not slow
/// recovery down.
const MAX_BYTES_VERIFIED_AFTER_CRASH: u64 = 64 << 20;

/// How far a sound store has come, or `None` if there has never been one here.
pub fn inspect(files: &Files) -> Result<Option<Head>, SqliteError> {
    let mark = Mark::read(files)?;
    if files.size(DATABASE)? == 0 {
        return match describe_absence(files, mark)? {
            Some(absence) => Err(SqliteError::Damaged(absence)),
            None => Ok(None),
        };
    }
    let pages = Pages::open(files)?;
    if !pages.has_sound_header() {
        return Err(SqliteError::Damaged(pages.describe_bad_page(1)));
    }
    let must_verify = needs_verifying(files, mark)?;
    let head = read_head(files, must_verify).map_err(|error| locate(error, &pages))?;
    match mark.and_then(|mark| pages.describe_loss(head, mark.head)) {
        Some(loss) => Err(SqliteError::Damaged(loss)),
        None => Ok(Some(head)),
    }
}

/// Says what shows that a folder with no database once had one, if anything does.
pub fn describe_absence(files: &Files, mark: Option<Mark>) -> Result<Option<String>, SqliteError> {
    let evidence = match mark {
        Some(mark) => format!("its {} commits are lost", mark.head.revision.0),
        None if files.size(LOG)? > 0 => format!("only {LOG} remains"),
        None => return Ok(None),
    };
    Ok(Some(format!("{DATABASE} is missing or empty, and {evidence}")))
}

fn needs_verifying(files: &Files, mark: Option<Mark>) -> Result<bool, SqliteError> {
    Ok(match mark.map(|mark| mark.condition) {
        Some(Condition::Closed(stamp)) => stamp != Stamp::of(files)? || files.size(LOG)? > 0,
        Some(Condition::InUse) => files.size(DATABASE)? <= MAX_BYTES_VERIFIED_AFTER_CRASH,
        Some(Condition::Damaged) | None => true,
    })
}

fn read_head(files: &Files, must_verify: bool) -> Result<Head, SqliteError> {
    let connection = database::connect_to_inspect(files)?;
    if must_verify {
        verify(&connection)?;
    }
    Head::read(&connection)
}

fn verify(connection: &Connection) -> Result<(), SqliteError> {
    let finding: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if finding != "ok" {
        return Err(SqliteError::Damaged(finding.lines().last().unwrap_or_default().to_owned()));
    }
    let mut select = connection.prepare("SELECT key, value FROM entries")?;
    select.query_and_then([], |row| record::from_row(row).map(drop))?.collect()
}

/// Adds the position to a finding of damage.
fn locate(error: SqliteError, pages: &Pages) -> SqliteError {
    let finding = match error {
        SqliteError::Damaged(finding) => finding,
        // The statements are fixed, so one is refused only if the tables' definitions are damaged.
        SqliteError::Sqlite(error)
            if error.sqlite_error_code().is_none_or(|code| code == ErrorCode::Unknown) =>
        {
            error.to_string()
        }
        other => return other,
    };
    let mut walk = Walk::new(pages);
    walk.tree(RECORDS_ROOT, drop);
    walk.tree(LARGE_ROOT, drop);
    walk.tree(HEAD_ROOT, drop);
    SqliteError::Damaged(match walk.bad_pages.first() {
        Some(&page) => format!("{}: {finding}", pages.describe_bad_page(page)),
        None => format!("{DATABASE} has bad bookkeeping, which starts at byte 0: {finding}"),
    })
}
