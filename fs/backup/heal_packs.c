/* Puts back whole packs, from backups of this same store. */
#include <stdlib.h>
#include <string.h>

#include "fs/backup/catalog.h"
#include "fs/backup/heal.h"
#include "fs/backup/pack_check.h"
#include "fs/store/packs.h"

/* Among the packs, where its name keeps it from being taken for one. */
#define DRAFT_FILE "pack.new"

struct wanted_pack {
	struct meta_pack row;
	bool is_done;
	struct data_ref tried; /* most backups have the same object for it */
};

static int put_in_place(const struct store *store, uint64_t id,
			const struct data *data)
{
	int err = data_write(data, store->packs_fd, DRAFT_FILE);

	if (!err)
		err = io_rename(store->packs_fd, DRAFT_FILE,
				pack_name(id).text);
	if (err)
		io_remove(store->packs_fd, DRAFT_FILE);
	return err ? err : io_sync(store->packs_fd);
}

/*
 * B5: every live page must be right, at the place that the store's runs give.
 */
static int try_object(struct healing *healing, struct pack_checker *checker,
		      struct wanted_pack *wanted, const struct data_ref *ref)
{
	struct data data;

	if (ref->size < wanted->row.bytes ||
	    !memcmp(&ref->hash, &wanted->tried.hash, sizeof(ref->hash)))
		return 0;
	wanted->tried = *ref;

	int result = data_fetch(&healing->dest, ref, &data);
	if (!result && data.is_sound) {
		result = pack_check(checker, wanted->row.id, &data);
		checker->bad.count = 0;
		wanted->is_done = !result;
	}
	if (wanted->is_done)
		result = put_in_place(healing->store, wanted->row.id, &data);
	free(data.bytes);
	return MIN(result, 0);
}

static int try_backup(struct healing *healing, struct pack_checker *checker,
		      const struct manifest *manifest, struct array *packs,
		      size_t *left)
{
	struct wanted_pack *wanted = packs->items;
	struct catalog catalog;
	int err = catalog_fetch(&healing->dest, &manifest->catalog, &catalog);

	for (size_t i = 0; !err && i < packs->count; i++) {
		const struct catalog_pack *pack =
			catalog_find_pack(&catalog, wanted[i].row.id);

		if (wanted[i].is_done || !pack)
			continue;
		err = try_object(healing, checker, &wanted[i], &pack->ref);
		if (err || !wanted[i].is_done)
			continue;
		--*left;
		healing->dest.progress->done_bytes += wanted[i].row.bytes;
		err = heal_note(healing, manifest, PACKS_DIR "/%s",
				pack_name(pack->id).text);
	}
	catalog_release(&catalog);
	return err == -EUCLEAN ? 0 : err;
}

static int replace_packs(struct healing *healing, struct meta_db *db,
			 struct array *packs)
{
	const struct wanted_pack *wanted = packs->items;
	struct pack_checker checker;
	size_t left = packs->count;
	uint64_t bytes = 0;
	int err = pack_checker_open(&checker, db);

	for (size_t i = 0; i < packs->count; i++)
		bytes += wanted[i].row.bytes;
	job_begin_step(healing->dest.progress, "putting back packs", bytes);
	for (size_t i = 0; !err && left && i < healing->count; i++)
		if (manifest_is_of(&healing->manifests[i],
				   healing->store->label.identity.uuid))
			err = try_backup(healing, &checker,
					 &healing->manifests[i], packs, &left);
	pack_checker_close(&checker);
	return err;
}

int heal_missing_packs(struct healing *healing, struct meta_db *db)
{
	struct wanted_pack pack = { 0 };
	struct array packs = { 0 };
	int err;

	while ((err = meta_pack_list(db, pack.row.id, &pack.row, 1)) > 0) {
		uint64_t size;

		err = verify_pack_size(healing->store, pack.row.id, &size);
		if (!err && pack.row.live_bytes && size < pack.row.bytes)
			err = array_add(&packs, &pack, sizeof(pack));
		if (err)
			break;
	}
	if (!err)
		err = replace_packs(healing, db, &packs);
	free(packs.items);
	return err;
}

/* Finds the pack of a bad run among `packs`, and adds it if it is not there. */
static int find_pack_of(struct meta_db *db, uint64_t run_id,
			struct array *packs, size_t *index_out)
{
	const struct wanted_pack *wanted = packs->items;
	struct wanted_pack pack = { 0 };
	struct meta_run run;
	int err = meta_run_get(db, run_id, &run);

	if (err)
		return err;
	for (*index_out = packs->count; (*index_out)--;)
		if (wanted[*index_out].row.id == run.pack)
			return 0;
	*index_out = packs->count;
	err = meta_pack_get(db, run.pack, &pack.row);
	return err ? err : array_add(packs, &pack, sizeof(pack));
}

int heal_damaged_packs(struct healing *healing, struct meta_db *db)
{
	struct bad_run *bad = healing->bad.items;
	struct array packs = { 0 };
	size_t index;
	int err = 0;

	for (size_t i = 0; !err && i < healing->bad.count; i++)
		err = find_pack_of(db, bad[i].id, &packs, &index);
	if (!err)
		err = replace_packs(healing, db, &packs);
	for (size_t i = 0; !err && i < healing->bad.count; i++) {
		err = find_pack_of(db, bad[i].id, &packs, &index);
		if (!err && ((struct wanted_pack *)packs.items)[index].is_done)
			bad[i].pages = 0;
	}
	free(packs.items);
	return err;
}

static int copy_if_missing(struct healing *healing,
			   const struct manifest *manifest,
			   const struct catalog_pack *pack)
{
	struct data data = { 0 };
	uint64_t size;
	int err = verify_pack_size(healing->store, pack->id, &size);

	if (!err && !size && pack->ref.size)
		err = data_fetch(&healing->dest, &pack->ref, &data);
	if (!err && data.is_sound)
		err = put_in_place(healing->store, pack->id, &data);
	if (!err && data.is_sound)
		err = heal_note(healing, manifest, PACKS_DIR "/%s",
				pack_name(pack->id).text);
	free(data.bytes);
	return err;
}

int heal_packs_blindly(struct healing *healing)
{
	const struct manifest *manifest = healing->manifests;
	const struct manifest *end = manifest + healing->count;
	struct catalog catalog;

	while (manifest < end &&
	       !manifest_is_of(manifest, healing->store->label.identity.uuid))
		manifest++;
	if (manifest == end)
		return 0;
	job_begin_step(healing->dest.progress, "putting back packs", 0);

	int err = catalog_fetch(&healing->dest, &manifest->catalog, &catalog);
	for (size_t i = 0; !err && i < catalog.counts.packs; i++)
		err = copy_if_missing(healing, manifest, &catalog.packs[i]);
	catalog_release(&catalog);
	return err == -EUCLEAN ? 0 : err;
}
