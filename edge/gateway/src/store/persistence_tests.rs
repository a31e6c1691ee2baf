use std::sync::{Arc, Mutex};

use futures::{FutureExt, future::BoxFuture};
use serde_json::Value;

use super::{
    AccountId, Command, Store, StoreClient, StoreError, Transaction, browsing, registry::PERSISTENCE_FLAGS,
    site_tools,
};
use crate::server::format_tests::FixedClock;

#[derive(Default)]
struct RecordingStore(Mutex<Vec<bool>>);

impl Store for RecordingStore {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>> {
        self.0.lock().unwrap().push(transaction.is_persistent_locally);
        async { Ok(Value::Null) }.boxed()
    }
}

#[test]
fn only_site_tool_and_scope_commands_are_persistent_locally() {
    let flags = [
        site_tools::DeleteScope::IS_PERSISTENT_LOCALLY,
        site_tools::DeleteTool::IS_PERSISTENT_LOCALLY,
        site_tools::FindAccountTools::IS_PERSISTENT_LOCALLY,
        site_tools::FindTools::IS_PERSISTENT_LOCALLY,
        site_tools::ListScopes::IS_PERSISTENT_LOCALLY,
        site_tools::SaveScope::IS_PERSISTENT_LOCALLY,
        site_tools::SaveTools::IS_PERSISTENT_LOCALLY,
        site_tools::SearchAccountTools::IS_PERSISTENT_LOCALLY,
        site_tools::SearchTools::IS_PERSISTENT_LOCALLY,
        site_tools::SetToolEnabled::IS_PERSISTENT_LOCALLY,
    ];
    assert_eq!(flags, [true; 10]);
    assert_eq!(PERSISTENCE_FLAGS.iter().filter(|flag| **flag).count(), flags.len());
}

#[tokio::test]
async fn a_transaction_carries_the_persistence_flag_of_its_command() {
    let store = Arc::new(RecordingStore::default());
    let stores = StoreClient { store: store.clone(), clock: Arc::new(FixedClock) };
    stores.run_on_account(&AccountId::owner(), site_tools::ListScopes(None)).await.unwrap();
    stores.run_on_account(&AccountId::owner(), browsing::ListSecrets {}).await.unwrap();
    assert_eq!(*store.0.lock().unwrap(), [true, false]);
}
