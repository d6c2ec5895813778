/* What a swapper says to the server. None of these waits. The answers come as XsRoomTerms. */
#pragma once
#include "ranks/accounts.h"

typedef struct {
    uint32_t ticket;
    uint64_t bytes;  /* 0 once it wants none */
    bool has_failed; /* the driver has just refused them */
    bool is_patient; /* it has been refused before, and waits on */
} XsRoomRequest;

void xs_room_ask(XsOwnAccount *account, XsRoomRequest request);
/* `order` is the one that it has obeyed, or 0 for a move in. `failure` may be NULL. */
void xs_room_tell_moved(XsOwnAccount *account, uint32_t order, uint64_t bytes, uint64_t ns,
                        const char *failure);
/* Sends a request that needs an answer, so that a server that has stopped is given up. */
void xs_room_check_server(void);
