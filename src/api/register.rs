//! Tells the server about a command, in as much detail as its version can take.

use super::Context;
use super::argument_docs::ArgumentLists;
use crate::commands::{Command, Keys};
use redis_module::raw::{
    self, RedisModuleCmdFunc, RedisModuleCommandArg, RedisModuleCommandKeySpec,
};
use std::ffi::CString;
use std::ptr::null_mut;

pub(super) const WRITTEN_KEY: u32 =
    raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_ACCESS | raw::REDISMODULE_CMD_KEY_UPDATE;

pub(super) fn register(
    context: &Context,
    command: &Command,
    keys: Keys,
    handler: RedisModuleCmdFunc,
) -> Result<(), String> {
    let name = command.name;
    let failed =
        |what| format!("cannot {what} {name:?}; is another module with that command loaded?");
    let (flags, first_key) = match keys {
        Keys::None => (command.role.flags().to_owned(), 0),
        Keys::Read | Keys::Written => (command.role.flags().to_owned(), 1),
        Keys::Found(_) => (format!("{} getkeys-api", command.role.flags()), 1),
    };
    let flags = CString::new(flags).expect("flags are words");
    // SAFETY: the context is that of the module's loading, and the server copies the strings.
    let status = unsafe {
        let create = api!(RedisModule_CreateCommand);
        create(
            context.raw(),
            name.as_ptr(),
            handler,
            flags.as_ptr(),
            first_key,
            first_key,
            first_key,
        )
    };
    if status != 0 {
        return Err(failed("register"));
    }

    let mut arguments = ArgumentLists::default();
    let mut key_specs = [key_spec(keys), zeroed_key_spec()];
    let version = raw::RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<RedisModuleCommandKeySpec>(),
        sizeof_arg: size_of::<RedisModuleCommandArg>(),
    };
    let info = raw::RedisModuleCommandInfo {
        version: &version,
        summary: command.summary.as_ptr(),
        complexity: command.complexity.as_ptr(),
        since: c"0.1.0".as_ptr(),
        history: null_mut(),
        tips: command.role.tips().as_ptr(),
        arity: command.arity(),
        key_specs: if first_key == 0 {
            null_mut()
        } else {
            key_specs.as_mut_ptr()
        },
        args: arguments.add(command.arguments().copied()),
    };
    // SAFETY: each function is tested for: command docs came with 7.0, and categories with 7.2.
    // All that `info` points to lives until the call returns, and the server copies it.
    let statuses = unsafe {
        let handle =
            raw::RedisModule_GetCommand.map_or(null_mut(), |get| get(context.raw(), name.as_ptr()));
        let categories = command.role.categories().as_ptr();
        [
            raw::RedisModule_SetCommandInfo.map(|set| set(handle, &info)),
            raw::RedisModule_SetCommandACLCategories.map(|set| set(handle, categories)),
        ]
    };
    match statuses.into_iter().flatten().all(|status| status == 0) {
        true => Ok(()),
        false => Err(format!("the server rejects the description of {name:?}")),
    }
}

fn zeroed_key_spec() -> RedisModuleCommandKeySpec {
    // SAFETY: the struct is plain C, and all zeros is what ends a list of them.
    unsafe { std::mem::zeroed() }
}

fn key_spec(keys: Keys) -> RedisModuleCommandKeySpec {
    let mut spec = zeroed_key_spec();
    spec.flags = u64::from(match keys {
        Keys::None | Keys::Read => raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS,
        Keys::Written => WRITTEN_KEY,
        // Without these two the server trusts the spec, and later keys escape ACLs and slot checks.
        Keys::Found(_) => {
            WRITTEN_KEY
                | raw::REDISMODULE_CMD_KEY_INCOMPLETE
                | raw::REDISMODULE_CMD_KEY_VARIABLE_FLAGS
        }
    });
    spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    spec.bs.index.pos = 1;
    spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
    spec.fk.range.keystep = 1;
    spec
}
