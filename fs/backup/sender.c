#include "fs/backup/sender.h"

int sender_reuse(struct sender *sender, const struct dest *dest,
		 const struct data_ref *ref)
{
	if (!inventory_has(&sender->inventory, ref) ||
	    inventory_find(&sender->inventory, ref)->is_condemned)
		return 0;

	int is_sound = sender->reads_back ? data_check(dest, ref) : 1;
	if (is_sound > 0)
		sender->reused_bytes += ref->size;
	return is_sound;
}

int sender_send(struct sender *sender, const struct dest *dest,
		const struct parcel *parcel, struct data_ref *out)
{
	*out = (struct data_ref){ .hash = sha256(parcel->bytes, parcel->size),
				  .size = parcel->size };
	inventory_choose_key(&sender->inventory, out);

	int is_there =
		parcel->is_always_sent ? 0 : sender_reuse(sender, dest, out);
	if (is_there)
		return MIN(is_there, 0);

	struct data_key key = data_key(out);
	int err = parcel->file ? objects_link(dest->objects, key.text,
					      parcel->dir_fd, parcel->file,
					      dest_call(dest))
			       : -EXDEV;
	if (err != -EXDEV) {
		sender->linked_bytes += parcel->size;
		return err;
	}

	const struct object_body body = { .bytes = parcel->bytes,
					  .size = parcel->size,
					  .hash = &out->hash };
	dest->why->text[0] = '\0';
	sender->sent_bytes += parcel->size;
	return objects_put(dest->objects, key.text, &body, dest_call(dest));
}
