@ The second load reaches the output as "in + (out - in)", so it keeps its order with the store, even with
@ --no-alias. n >= 1.

	.syntax	unified
	.arch	armv7-a
	.text
	.arm
	.global	pointer_difference
	.type	pointer_difference, %function
pointer_difference:
	push	{r4, lr}
	sub	lr, r0, r1
.Leach:
	ldr	r3, [r1]
	mul	r3, r3, r3
	str	r3, [r0]
	ldr	r4, [r1, lr]
	add	r4, r4, r2
	str	r4, [r0], #4
	add	r1, r1, #4
	subs	r2, r2, #1
	bne	.Leach
	pop	{r4, pc}
	.size	pointer_difference, .-pointer_difference
