/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The gate and lock of src/core/base/shard.[ch], for the spin model checker.
 *
 * One owner and two guests enter a shard for ever, and no two may be in it at
 * once. Each must also see what the last one wrote. The owner's plain stores wait
 * in a buffer that drains at any time, so its later loads can pass them: that is
 * the reordering which the gate has no barrier against. A guest uses only the
 * lock and full barriers, so its stores need no buffer.
 *
 * Defining one of the FAULT_ names breaks the protocol, which the check must find.
 */

#define GUESTS 2
#define STREAK_TO_REOPEN 2
#define BUFFER_SIZE 4

mtype = { INSIDE, GATE, UNLOCKED, DATA };

/* Memory, as the guests see it. */
bool gate_open = true, inside = false, unlocked = true;
bit data = 0;
byte streak = 0;

chan stores = [BUFFER_SIZE] of { mtype, bit };
/* The owner reads its own stores before they land. Only it opens the gate. */
byte gate_stores = 0, data_stores = 0;
bit own_data;

/* What is really so. */
byte in_shard = 0;
bit true_data = 0;

mtype place;
bit value;

inline land_one()
{
	stores?place,value;
	if
	:: place == INSIDE -> inside = value
	:: place == GATE -> gate_open = value; gate_stores--
	:: place == UNLOCKED -> unlocked = value
	:: place == DATA -> data = value; data_stores--
	fi;
	place = 0;
	value = 0
}

inline land_all()
{
	do
	:: nempty(stores) -> land_one()
	:: empty(stores) -> break
	od
}

#define owner_sees_gate_open (gate_stores > 0 || gate_open)

active proctype store_buffer()
{
end:	do
	:: d_step { nempty(stores) -> land_one() }
	od
}

inline owner_works()
{
	atomic { in_shard++; assert(in_shard == 1) }
	atomic {
		nfull(stores);
		assert((data_stores > 0 -> own_data : data) == true_data);
		true_data = !true_data;
		own_data = true_data;
		data_stores++;
		stores!DATA,own_data
	}
	in_shard--
}

active proctype owner()
{
again:	if
	:: true
	:: true -> goto asleep
	fi;

	/* gate_enter() */
	if
	:: owner_sees_gate_open ->
		stores!INSIDE,true;
		if
#ifdef FAULT_NO_SECOND_LOOK
		:: true ->
#else
		:: owner_sees_gate_open ->
#endif
			owner_works();
			stores!INSIDE,false;
			goto again
		:: else -> stores!INSIDE,false
		fi
	:: else
	fi;

	/* dca__shard_lock() */
	atomic { empty(stores) && unlocked -> unlocked = false }
	streak++;
	if
	:: streak == STREAK_TO_REOPEN ->
		streak = 0;
		atomic { stores!GATE,true; gate_stores++ }
	:: else
	fi;
	owner_works();
	stores!UNLOCKED,true;
	goto again;

	/* It may stop calling at any time, and no guest may then be left waiting. */
asleep:	skip
}

active [GUESTS] proctype guest()
{
	do
	:: break
	:: true ->
		atomic { unlocked -> unlocked = false }
		if
		:: gate_open ->
			/* shut_gate() */
			gate_open = false;
#ifndef FAULT_NO_MEMBARRIER
			d_step { land_all(); skip }
#endif
			!inside
		:: else
		fi;
		streak = 0;
		atomic { in_shard++; assert(in_shard == 1) }
		atomic {
			assert(data == true_data && data_stores == 0);
			true_data = !true_data;
			data = true_data
		}
		in_shard--;
		unlocked = true
	od
}
