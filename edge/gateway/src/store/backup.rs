//! Schema-independent backup and restore of a database, in pages of bounded size.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    AccountId, Command, StoreError,
    database::Db,
    transfer::{TransferId, drop_transfers},
};

/// A page ends with the first row that brings it to this size.
const TARGET_PAGE_BYTES: usize = 1 << 20;
/// Timeout of a command that copies a whole database inside SQLite.
const COPY_TIMEOUT: Duration = Duration::from_secs(40);

/// A whole database, or one page of its rows. A page lists every table too.
#[derive(Default, Serialize, Deserialize)]
pub struct DatabaseDump {
    /// Number of applied migrations. 0 means an empty database.
    pub format: usize,
    pub tables: BTreeMap<String, Vec<Vec<Value>>>,
}

/// An upper bound for the JSON of `row`, apart from escape sequences.
fn estimate_row_bytes(row: &[Value]) -> usize {
    3 + row.iter().map(|cell| 21 + cell.as_str().map_or(0, str::len)).sum::<usize>()
}

impl DatabaseDump {
    fn create_empty_page(format: usize, tables: &[String]) -> Self {
        Self { format, tables: tables.iter().map(|table| (table.clone(), Vec::new())).collect() }
    }

    pub fn append_page(&mut self, page: Self) {
        for (table, rows) in page.tables {
            self.tables.entry(table).or_default().extend(rows);
        }
    }

    /// Returns the full pages and the last page, which may have no rows.
    pub fn split_into_pages(self) -> (Vec<Self>, Self) {
        let tables: Vec<_> = self.tables.keys().cloned().collect();
        let create_page = || Self::create_empty_page(self.format, &tables);
        let (mut full_pages, mut page, mut page_bytes) = (Vec::new(), create_page(), 0);
        for (table, rows) in self.tables {
            for row in rows {
                if page_bytes >= TARGET_PAGE_BYTES {
                    full_pages.push(std::mem::replace(&mut page, create_page()));
                    page_bytes = 0;
                }
                page_bytes += estimate_row_bytes(&row);
                page.tables.entry(table.clone()).or_default().push(row);
            }
        }
        (full_pages, page)
    }
}

/// Returns the sorted table names, excluding `format` and the internal tables of SQLite, transfers and the Durable
/// Object.
fn list_data_tables(db: &Db<'_>) -> Result<Vec<String>, StoreError> {
    let query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'format' \
        AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_*' ORDER BY name";
    Ok(db.query_rows::<(String,)>(query, json!([]))?.into_iter().map(|(name,)| name).collect())
}

/// Returns up to `limit` account ids greater than `after_id`, in ascending order.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListAccounts {
    pub(crate) after_id: Option<AccountId>,
    pub(crate) limit: usize,
}

impl Command for ListAccounts {
    type Output = Vec<AccountId>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let query = "SELECT id FROM accounts WHERE id > coalesce(?, '') ORDER BY id LIMIT ?";
        let rows = db.query_rows::<(AccountId,)>(query, json!([self.after_id, self.limit]))?;
        Ok(rows.into_iter().map(|(id,)| id).collect())
    }
}

/// Returns whether the database has site tools, scopes or runtimes: the persistent data that the owner's token alone
/// can create.
#[derive(Serialize, Deserialize)]
pub(crate) struct HasUserData {}

impl Command for HasUserData {
    type Output = bool;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let query = "SELECT 1 FROM site_tools UNION SELECT 1 FROM scopes UNION SELECT 1 FROM runtimes";
        Ok(db.query_count(query, json!([]))? > 0)
    }
}

/// Position of the last row of a page. `table_index` indexes the sorted table names.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct RowPosition {
    table_index: usize,
    row_id: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct BackupCursor(TransferId, RowPosition);

/// Reads the rows after `start` from the tables named `prefix` plus each of `tables`. Returns a position if more follow.
fn read_page(
    db: &Db<'_>,
    prefix: &str,
    tables: &[String],
    start: RowPosition,
) -> Result<(DatabaseDump, Option<RowPosition>), StoreError> {
    let (mut page, mut page_bytes) = (DatabaseDump::create_empty_page(db.migrations.len(), tables), 0);
    for (table_index, table) in tables.iter().enumerate().skip(start.table_index) {
        let mut row_id = if table_index == start.table_index { start.row_id } else { 0 };
        // One row per query, because a single row can be as large as a page.
        let query = format!("SELECT *, rowid FROM {prefix}{table} WHERE rowid > ? ORDER BY rowid LIMIT 1");
        while let Some(mut row) = db.query_row::<Vec<Value>>(&query, json!([row_id]))? {
            if page_bytes >= TARGET_PAGE_BYTES {
                return Ok((page, Some(RowPosition { table_index, row_id })));
            }
            row_id = serde_json::from_value(row.pop().unwrap_or_default())?;
            page_bytes += estimate_row_bytes(&row);
            page.tables.entry(table.clone()).or_default().push(row);
        }
    }
    Ok((page, None))
}

/// Returns the page at the cursor, or else the first, and the cursor of the next page if there is one.
#[derive(Serialize, Deserialize)]
pub(crate) struct BackUp(pub(crate) Option<BackupCursor>);

impl Command for BackUp {
    type Output = (DatabaseDump, Option<BackupCursor>);
    const TIMEOUT: Duration = COPY_TIMEOUT;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let BackupCursor(transfer, start) = if let Some(cursor) = self.0 {
            cursor
        } else {
            let tables = list_data_tables(db)?;
            // A database that fits in one page needs no snapshot.
            if let (dump, None) = read_page(db, "", &tables, RowPosition::default())? {
                return Ok((dump, None));
            }
            let transfer = TransferId::begin(db)?;
            let prefix = transfer.format_table_prefix();
            for table in tables {
                db.execute(
                    &format!("CREATE TABLE {prefix}{table} AS SELECT * FROM {table} ORDER BY rowid"),
                    json!([]),
                )?;
            }
            BackupCursor(transfer, RowPosition::default())
        };
        let (page, end) = read_page(db, &transfer.format_table_prefix(), &transfer.list_tables(db)?, start)?;
        if end.is_none() {
            drop_transfers(db)?;
        }
        Ok((page, end.map(|end| BackupCursor(transfer, end))))
    }
}

fn create_schema_error() -> StoreError {
    StoreError("the backup does not have the tables of its format".to_owned())
}

fn insert_rows(db: &Db<'_>, table: &str, rows: Vec<Vec<Value>>) -> Result<(), StoreError> {
    rows.into_iter().try_for_each(|row| {
        db.execute(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; row.len()].join(", ")), row.into())
    })
}

/// Stores `page` for a later `Restore`, and changes no live table. Begins a transfer if `transfer` is `None`.
#[derive(Serialize, Deserialize)]
pub(crate) struct StageRestore {
    pub(crate) transfer: Option<TransferId>,
    pub(crate) page: DatabaseDump,
}

impl Command for StageRestore {
    type Output = Option<TransferId>;
    const CREATES_DATABASE: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let transfer = match self.transfer {
            Some(transfer) => transfer.list_tables(db).map(|_| transfer)?,
            None => TransferId::begin(db)?,
        };
        for (table, rows) in self.page.tables {
            let Some(first_row) = rows.first() else { continue };
            // `table` comes from the request, and becomes part of an SQL identifier.
            if !table.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
                return Err(create_schema_error());
            }
            let staging_table = transfer.format_table_prefix() + &table;
            let columns: Vec<_> = (0..first_row.len()).map(|index| format!("column_{index}")).collect();
            db.execute(
                &format!("CREATE TABLE IF NOT EXISTS {staging_table} ({})", columns.join(", ")),
                json!([]),
            )?;
            insert_rows(db, &staging_table, rows)?;
        }
        Ok(Some(transfer))
    }
}

/// Replaces all that the database holds by the pages staged in `transfer` and `last_page`. An older format is migrated.
#[derive(Serialize, Deserialize)]
pub(crate) struct Restore {
    pub(crate) transfer: Option<TransferId>,
    pub(crate) last_page: DatabaseDump,
}

impl Command for Restore {
    type Output = ();
    const CREATES_DATABASE: bool = true;
    const ERASES_DATA: bool = true;
    const TIMEOUT: Duration = COPY_TIMEOUT;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let DatabaseDump { format, tables: dumped_tables } = self.last_page;
        for table in list_data_tables(db)? {
            db.execute(&format!("DROP TABLE {table}"), json!([]))?;
        }
        db.execute("UPDATE format SET version = 0", json!([]))?;
        db.migrate(db.migrations.get(..format).ok_or_else(create_schema_error)?)?;
        // Only table names that a migration created are interpolated into SQL.
        if !list_data_tables(db)?.iter().eq(dumped_tables.keys()) {
            return Err(create_schema_error());
        }
        for table in dumped_tables.keys() {
            db.execute(&format!("DELETE FROM {table}"), json!([]))?;
        }
        if let Some(transfer) = self.transfer {
            let prefix = transfer.format_table_prefix();
            for table in transfer.list_tables(db)? {
                if !dumped_tables.contains_key(&table) {
                    return Err(create_schema_error());
                }
                db.execute(
                    &format!("INSERT INTO {table} SELECT * FROM {prefix}{table} ORDER BY rowid"),
                    json!([]),
                )?;
            }
        }
        for (table, rows) in dumped_tables {
            insert_rows(db, &table, rows)?;
        }
        db.migrate(db.migrations)
    }
}
