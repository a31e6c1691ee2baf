//! Sends commands to their databases.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;

use super::{
    account_id::AccountId,
    command::{AccountCommand, AccountOrDirectoryCommand, DirectoryCommand, RegisteredCommand},
    database::{DIRECTORY_DATABASE, StoreError},
    transaction::Transaction,
};
use crate::platform::io::Clock;

/// Sends a transaction to its database and applies it. The transaction completes even if the future is dropped.
pub trait Store: Send + Sync {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>>;
}

#[derive(Clone)]
pub(crate) struct StoreClient {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
}

impl StoreClient {
    pub(crate) async fn run_on_directory<C: DirectoryCommand>(
        &self,
        command: C,
    ) -> Result<C::Output, StoreError> {
        self.run_command(DIRECTORY_DATABASE.to_owned(), true, command).await
    }

    pub(crate) async fn run_on_account<C: AccountCommand>(
        &self,
        account: &AccountId,
        command: C,
    ) -> Result<C::Output, StoreError> {
        self.run_command(account.to_database_name(), C::CREATES_DATABASE || account.is_owner(), command).await
    }

    /// Runs `command` on the database of `account`, or on the directory if `account` is `None`.
    pub(crate) async fn run_on_account_or_directory<C: AccountOrDirectoryCommand>(
        &self,
        account: Option<&AccountId>,
        command: C,
    ) -> Result<C::Output, StoreError> {
        let creates_database = C::CREATES_DATABASE || account.is_none_or(AccountId::is_owner);
        self.run_command(
            account.map_or(DIRECTORY_DATABASE.to_owned(), AccountId::to_database_name),
            creates_database,
            command,
        )
        .await
    }

    async fn run_command<C: RegisteredCommand>(
        &self,
        database: String,
        creates_database: bool,
        command: C,
    ) -> Result<C::Output, StoreError> {
        let command = serde_json::to_value(command)?;
        let transaction = Transaction {
            database,
            creates_database,
            erases_data: C::ERASES_DATA,
            is_persistent_locally: C::IS_PERSISTENT_LOCALLY,
            now_ms: self.clock.now_ms(),
            command_name: C::NAME.to_owned(),
            command,
        };
        let result = self.clock.timeout(C::TIMEOUT, self.store.run(transaction)).await;
        match result.ok_or_else(|| StoreError("the command exceeded its timeout".to_owned()))?? {
            Value::Null => Ok(C::Output::default()),
            output => Ok(serde_json::from_value(output)?),
        }
    }
}
